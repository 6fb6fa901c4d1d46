"""The columns and warnings that accompany each predicted label: action, IEEE status and classical methods."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import cache, partial
from itertools import compress
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from common.data.samples import get_thread_count
from common.errors import UserError
from papers.dga.data.company_limits import read_limits
from papers.dga.data.preprocess import compute_network_inputs
from papers.dga.prediction import families, other_equipment, paper_insulation
from papers.dga.prediction.batch import OilTestBatch
from papers.dga.prediction.evidence import find_suspect_readings, format_evidence
from papers.dga.prediction.fleet import Fleet
from papers.dga.standards import classical_methods
from papers.dga.standards.gases import CLASSES, FAULT_GASES, GASES, NORMAL

if TYPE_CHECKING:
    from common.inference.model import Model, Predictions

MIN_STABILITY = 0.8
# These eight perturbations and their negations are fixed, so that a sample's stability is deterministic.
# Each gas (a row) takes every odd percentage up to 15 once, and the gases are nearly uncorrelated.
_ERROR_PERCENTAGES = np.array(
    [
        [1, 3, 5, 7, 9, 11, 13, 15],
        [-1, -13, -11, -5, -9, 15, 7, -3],
        [3, -5, -9, 13, 11, 7, -15, -1],
        [-15, 7, 9, -3, -5, 13, -11, 1],
        [1, 11, -7, -13, 15, 5, 3, -9],
    ]
).T
ERROR_FACTORS = 1 + np.concatenate([_ERROR_PERCENTAGES, -_ERROR_PERCENTAGES]) / 100
# Each thread runs the model on this many samples at a time, each under all ERROR_FACTORS.
BATCH_SIZE = 1000


def annotate_predictions(predictions: "Predictions", model: "Model") -> None:
    """Add the diagnostic columns and warnings to `predictions` in place, and store the `Fleet` there."""
    option_values = model.paper.option_values
    company_limits = read_limits(Path(option_values["limits"])) if option_values.get("limits") else {}
    batch = OilTestBatch(predictions.samples.raw, company_limits)
    status = batch.status
    kilovolts = batch.get_column("kilovolts")
    mineral_gases = np.where(batch.is_mineral[:, None], batch.usable_gases, np.nan)
    classical_diagnoses = classical_methods.apply_classical_methods(
        mineral_gases, status.fault_gas_status > 1, kilovolts
    )
    stability = _compute_stability(batch, predictions, model)
    fleet = Fleet(batch, _parse_today(option_values.get("today", ""), batch))
    predictions.findings = fleet
    other_equipment.override_predictions(predictions, batch, fleet.assessment.is_suspect)
    _add_warnings(predictions, fleet, stability, model.card.outputs)
    labels = predictions.values["label"]
    rules_agreeing, rules_against = _compare_with_classical_methods(labels, classical_diagnoses)
    for index in (index for index, agreement in enumerate(rules_agreeing) if agreement.startswith("0 ")):
        predictions.add_warning(index, "uncertain", "every classical method that applies is against it")
    for index, action in fleet.find_actions_if_sealed().items():
        predictions.add_warning(
            index, "ok", f"O2/N2 is missing: at 0.2 or less, the action would be '{action.name}'"
        )
    predictions.extra = {
        **families.build_family_columns(predictions.values, predictions.outputs, model.card.outputs),
        "ieee_status": [level or None for level in status.sample_status.tolist()],
        "ieee_reason": status.format_reasons(),
        "stability": _to_cells(stability.round(2)),
        "rules_agreeing": rules_agreeing,
        "rules_against": rules_against,
        **{name: column.tolist() for name, column in classical_diagnoses.items()},
        "dlt_722_code": np.where(
            classical_diagnoses["dlt_722"] != "",
            classical_methods.compute_three_ratio_code(batch.usable_gases[:, :5]),
            "",
        ).tolist(),
        **other_equipment.get_zone_columns(
            batch, fleet.assessment.is_suspect, classical_diagnoses["duval_triangle_1"]
        ),
        "rank": fleet.ranks,
        "action": [action.name for action in fleet.actions],
        "resample_by": [day and day.isoformat() for day in fleet.due_dates],
        "overdue": ["yes" if is_overdue else "" for is_overdue in fleet.is_overdue],
        "evidence": format_evidence(fleet.assessment),
        "energy_rate": _to_cells(fleet.assessment.energy_rate.round(3)),
        "co2_co": _to_cells(paper_insulation.compute_co2_co_ratio(status).round(1)),
        "paper_insulation": fleet.insulation_findings.tolist(),
    }
    existing_names = {name.casefold() for name in predictions.columns}
    for name, column in _build_input_columns(batch).items():
        predictions.extra[f"input {name}" if name.casefold() in existing_names else name] = column


def _parse_today(text: str, batch: OilTestBatch) -> date:
    """Parse the value of `--today`. An empty `text` means the current date."""
    if text and not any(oil_test.day for oil_test in batch.oil_tests):
        raise UserError("--today would have no effect: no sample has a date")
    try:
        return date.fromisoformat(text) if text else date.today()
    except ValueError:
        raise UserError(f"--today {text}: expected a date in the format YYYY-MM-DD") from None


def _compute_stability(batch: OilTestBatch, predictions: "Predictions", model: "Model") -> np.ndarray:
    """Return, for each sample, the fraction of `ERROR_FACTORS` under which the label is unchanged."""
    label_indices = predictions.outputs.argmax(1)
    rows = np.flatnonzero(batch.is_mineral & (batch.usable_gases[:, :5].sum(1) > 0))
    stability = np.full(len(batch.oil_tests), np.nan)

    def compute_chunk_stability(chunk: np.ndarray) -> np.ndarray:
        perturbed_gases = (batch.gases[chunk, None, :5] * ERROR_FACTORS).reshape(-1, 5)
        (outputs,) = model.run_graph(
            compute_network_inputs(perturbed_gases, model.preprocess_config), "outputs"
        )
        return (outputs.argmax(1).reshape(len(chunk), -1) == label_indices[chunk, None]).mean(1)

    chunks = [rows[start : start + BATCH_SIZE] for start in range(0, len(rows), BATCH_SIZE)]
    with ThreadPoolExecutor(get_thread_count()) as pool:
        results = (pool.map if len(chunks) > 1 else map)(compute_chunk_stability, chunks)
        for chunk, fractions in zip(chunks, results, strict=True):
            stability[chunk] = fractions
    return stability


def _add_warnings(
    predictions: "Predictions", fleet: Fleet, stability: np.ndarray, classes: list[str]
) -> None:
    """Mark predictions as `uncertain`, with every reason that applies. A sample without gas is `normal`."""
    batch = fleet.batch
    labels = predictions.values["label"]
    is_missing = np.isnan(batch.gases[:, :5])
    is_all_zero = np.asarray(~batch.gases[:, :5].any(1))

    def select_rows(mask: np.ndarray) -> list[int]:
        return list(np.flatnonzero(mask & batch.is_readable).tolist())

    if NORMAL in classes:
        for index in select_rows(
            is_all_zero & batch.is_mineral
            # Without any gas, there are no gas fractions that could indicate a fault.
        ):
            labels[index] = NORMAL
            predictions.values["confidence"][index] = round(
                float(predictions.outputs[index, classes.index(NORMAL)]), 4
            )

    find_conflict = cache(partial(_describe_conflict, classes=classes))
    conflicts = list(
        map(
            find_conflict, labels, batch.status.sample_status.tolist(), batch.status.fault_gas_status.tolist()
        )
    )
    has_abnormal_paper = np.isin(fleet.insulation_findings, paper_insulation.ABNORMAL_FINDINGS)
    reasons_by_row: list[dict[int, str]] = [
        {index: oil_test.warning for index, oil_test in enumerate(batch.oil_tests) if oil_test.warning},
        find_suspect_readings(batch),
        {
            index: f"{', '.join(compress(FAULT_GASES, is_missing[index]))} not measured"
            for index in select_rows(is_missing.any(1))
        },
        dict.fromkeys(select_rows(is_all_zero), "all five gases are 0: clean oil, or no analysis"),
        {index: conflicts[index] for index in select_rows(batch.is_mineral) if conflicts[index]},
        {
            index: fleet.insulation_findings[index]
            for index in select_rows(has_abnormal_paper)
            if labels[index] == NORMAL
        },
        dict.fromkeys(
            select_rows(stability < MIN_STABILITY), "a 15% measurement error can change the answer"
        ),
    ]
    for reasons in reasons_by_row:
        for index, reason in reasons.items():
            if batch.is_readable[index]:
                predictions.add_warning(index, "uncertain", reason)


def _describe_conflict(label: str, sample_status: int, fault_gas_status: int, classes: list[str]) -> str:
    """Return a warning if the predicted `label` contradicts the IEEE status, or else an empty string."""
    if sample_status in (1, 3) and NORMAL not in classes and label not in CLASSES:
        return f"IEEE status {sample_status}: it is not known whether '{label}' is a fault"
    if label == NORMAL and sample_status == 3:
        if fault_gas_status == 3:
            return "IEEE status 3: too much gas to pass as normal"
        return "IEEE status 3 from the paper insulation, which the model does not judge"
    if label != NORMAL and sample_status and fault_gas_status == 1:
        scope = " of the five fault gases" if sample_status > 1 else ""
        return f"IEEE status 1{scope}: too little gas to name a fault"
    return ""


def _compare_with_classical_methods(
    labels: list[str | None], classical_diagnoses: dict[str, np.ndarray]
) -> tuple[list[str], list[str]]:
    """Return the columns `rules_agreeing` and `rules_against`. Methods without a diagnosis are ignored."""
    results_by_row: dict[tuple, tuple[str, str]] = {}
    rows = list(zip(labels, *(column.tolist() for column in classical_diagnoses.values()), strict=True))
    for label, *diagnoses in set(rows):
        diagnosis_by_method = {
            method: diagnosis
            for method, diagnosis in zip(classical_diagnoses, diagnoses, strict=True)
            if diagnosis in classical_methods.COMPATIBLE_CLASSES
        }
        disagreeing_methods = [
            method
            for method, diagnosis in diagnosis_by_method.items()
            if label not in classical_methods.COMPATIBLE_CLASSES[diagnosis]
        ]
        if diagnosis_by_method and label in CLASSES:
            method_count = len(diagnosis_by_method)
            agreement = f"{method_count - len(disagreeing_methods)} of {method_count}"
            results_by_row[label, *diagnoses] = agreement, " ".join(disagreeing_methods)
        else:
            results_by_row[label, *diagnoses] = "", ""
    results = list(map(results_by_row.__getitem__, rows))
    return [agreement for agreement, _ in results], [methods for _, methods in results]


def _build_input_columns(batch: OilTestBatch) -> dict[str, list[Any]]:
    """Return the input's columns for the output: first the parsed values, then the other cells unchanged."""
    oil_tests = batch.oil_tests
    parsed_columns: dict[str, list[Any]] = {
        "file": [oil_test.file for oil_test in oil_tests]
        if len({oil_test.file for oil_test in oil_tests}) > 1
        else [],
        "unit": [oil_test.transformer_id or None for oil_test in oil_tests],
        "date": [oil_test.day and oil_test.day.isoformat() for oil_test in oil_tests],
        "age": _to_cells(batch.ages),
        **{gas: _to_cells(column) for gas, column in zip(GASES, batch.gases.T, strict=True)},
    }
    columns = {
        name: cells
        for name, cells in parsed_columns.items()
        if name in FAULT_GASES or cells.count(None) < len(cells)
    }
    extra_columns: dict[str, list[Any]] = {}
    for index, oil_test in enumerate(oil_tests):
        for header, cell in oil_test.extra_columns:
            name = f"input {header}" if header in columns else header
            # Append an apostrophe to a duplicate header.
            while name in extra_columns and extra_columns[name][index] is not None:
                name += "'"
            if name not in extra_columns:
                extra_columns[name] = [None] * len(oil_tests)
            extra_columns[name][index] = cell if isinstance(cell, str | float | int) else str(cell)
    return columns | extra_columns


def _to_cells(values: np.ndarray) -> list[float | None]:
    """Convert `values` to a list that is rounded to 6 decimals, with None for NaN."""
    return np.where(np.isnan(values), None, values.round(6)).tolist()  # type: ignore[call-overload]
