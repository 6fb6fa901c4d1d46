"""Labeled samples, from a user's table or from a built-in dataset."""

import math
from pathlib import Path

import numpy as np

from common.data.registry import Download
from common.data.samples import Samples
from common.data.tables.vocabulary import is_missing
from common.errors import UserError
from common.utils.text import format_count
from papers.dga.data.labels import find_similar_labels, resolve_class_name
from papers.dga.data.oil_test import OilTest
from papers.dga.data.read import read_oil_tests
from papers.dga.standards.gases import CLASSES, GASES, NORMAL

ASSETS_DIRECTORY = Path(__file__).parents[1] / "assets"
DATASETS = {
    "literature": Download(
        "alan-456/transformer-fault-dataset",
        "0b0f2b15ee21c108dae56875c85f505957ecd0f5",
        "",
        ASSETS_DIRECTORY / "literature.sha256",
    ),
    "iec-tc10": Download(
        "piotrmirowski/DGA",
        "c8bb1895f80dbf20e7e7517998b7eedbfb181c62",
        "Data_Duval",
        ASSETS_DIRECTORY / "iec-tc10.sha256",
    ),
    "fleet": Download(
        "easonlai/Power_Transformers_Failure_Prediction",
        "a93c677ea8502a5cb6b29ec009161bdacaa21374",
        "data",
        ASSETS_DIRECTORY / "fleet.sha256",
    ),
}
TC10_LABEL_BY_TABLE = {2: "PD", 3: "D1", 4: "D2", 5: "T12", 6: "T3"}
# Two samples are near-duplicates if log(1 + ppm) differs by at most this much in every fault gas.
NEAR_DUPLICATE_LOG_DISTANCE = 0.02


def select_labeled_samples(samples: Samples, source: Path) -> Samples:
    """Return the labeled samples of mineral oil from a main tank that have all five fault gases.

    Each sample's group is its transformer id, if it has one. `source` names the data in error messages.
    """
    oil_tests: list[OilTest] = samples.raw
    missing_labels = set(filter(is_missing, {oil_test.label for oil_test in oil_tests}))
    if all(oil_test.label in missing_labels for oil_test in oil_tests):
        if errors := [oil_test.error for oil_test in oil_tests if oil_test.error]:
            raise UserError(errors[0])
        raise UserError(f"{source} has no labels; expected a column named label, fault or 故障类型")
    exclusion_rules = {
        "without a label": lambda oil_test: not oil_test.error and oil_test.label in missing_labels,
        "of a compartment or a fluid other than mineral oil in a main tank": lambda oil_test: (
            not oil_test.is_mineral_main_tank
        ),
        "with a gas not measured": lambda oil_test: (
            not oil_test.error and math.isnan(sum(oil_test.gases[:5]))
        ),
    }
    indices = list(range(len(oil_tests)))
    notes = list(samples.notes)
    for reason, is_excluded in exclusion_rules.items():
        previous_count = len(indices)
        indices = [index for index in indices if not is_excluded(oil_tests[index])]
        if len(indices) < previous_count:
            notes.append(f"Left out {format_count(previous_count - len(indices), 'sample')} {reason}.")
    if not indices:
        raise UserError(f"{source} has no labelled sample of mineral oil in a main tank with all five gases")
    oil_tests = [oil_tests[index] for index in indices]
    # Training uses only the five fault gases, so no other field may affect duplicate detection.
    fault_gas_records = [
        OilTest((*oil_test.gases[:5], *[math.nan] * (len(GASES) - 5)), oil_test.error)
        for oil_test in oil_tests
    ]
    distinct_labels = {oil_test.label for oil_test in oil_tests}
    class_by_label = {label: resolve_class_name(label) for label in distinct_labels}
    labels = [class_by_label[oil_test.label] for oil_test in oil_tests]
    for label, similar_label in find_similar_labels(class_by_label):
        notes.append(f"The label '{label}' is a separate class, although it is nearly '{similar_label}'.")
    if NORMAL not in labels and not CLASSES.keys() >= set(labels):
        notes.append(
            "No class is named normal, so predictions at IEEE status 1 or 3 cannot be checked, "
            "and are never ok."
        )
    transformer_ids = [oil_test.transformer_id for oil_test in oil_tests]
    ids = [samples.ids[index] for index in indices]
    return Samples(
        ids, fault_gas_records, labels, transformer_ids, tuple(notes), read_report=samples.read_report
    )


def compute_groups(samples: Samples) -> list[str]:
    """Return each sample's group name. Samples of one transformer, and near-duplicates, share a group."""
    from scipy.spatial import KDTree

    from common.data.splits import find_connected_groups, find_first_occurrences

    oil_tests = [
        oil_test._replace(transformer_id=transformer_id)
        for oil_test, transformer_id in zip(samples.raw, samples.groups, strict=True)
    ]
    log_ppm = np.log1p(np.nan_to_num([oil_test.gases[:5] for oil_test in oil_tests]))
    points, first_indices, point_indices = np.unique(log_ppm, axis=0, return_index=True, return_inverse=True)
    # The first neighbor of a point is the point itself, so query the second.
    distances, neighbors = KDTree(points).query(
        points, [2], p=np.inf, distance_upper_bound=NEAR_DUPLICATE_LOG_DISTANCE
    )
    near_duplicates = np.where(np.isfinite(distances[:, 0]), neighbors[:, 0], np.arange(len(points)))
    transformer_links = find_first_occurrences(
        [oil_test.transformer_key or index for index, oil_test in enumerate(oil_tests)]
    )
    duplicate_links = first_indices[point_indices]
    near_duplicate_links = first_indices[near_duplicates[point_indices]]
    groups = find_connected_groups(duplicate_links, near_duplicate_links, transformer_links)
    # A group is named after its first sample's transformer, or else after that sample's gases.
    names: dict[int, str] = {}
    return [
        names.setdefault(group, oil_test.transformer_id or " ".join(f"{ppm:g}" for ppm in oil_test.gases[:5]))
        for group, oil_test in zip(groups.tolist(), oil_tests, strict=True)
    ]


def read_literature(directory: Path) -> Samples:
    """Read the rows that `literature-rows.txt` lists. Sample ids are spreadsheet row numbers.

    The other rows have swapped columns or are duplicates.
    """
    ranges = (token.split("-") for token in (ASSETS_DIRECTORY / "literature-rows.txt").read_text().split())
    row_numbers = [number for bounds in ranges for number in range(int(bounds[0]), int(bounds[-1]) + 1)]
    oil_tests = read_oil_tests(directory / "data.xlsx").raw
    samples = Samples(list(map(str, row_numbers)), [oil_tests[number - 2] for number in row_numbers])
    return select_labeled_samples(samples, directory)


def read_iec_tc10(directory: Path) -> Samples:
    """Read the IEC TC 10 fault cases.

    Each case has ten lines: equipment, finding, H2, CH4, C2H2, C2H4, C2H6, CO, CO2 and a reference.
    """
    ids = []
    oil_tests = []
    for table_number, label in TC10_LABEL_BY_TABLE.items():
        lines = (
            (directory / f"DuvalTable{table_number}.txt").read_text(encoding="latin-1").strip().split("\n")
        )
        for start in range(0, len(lines), 10):
            h2, ch4, c2h2, c2h4, c2h6 = (
                _parse_tc10_value(line.strip()) for line in lines[start + 2 : start + 7]
            )
            ids.append(f"table {table_number}, case {start // 10 + 1}")
            oil_tests.append(OilTest((h2, ch4, c2h6, c2h4, c2h2), label=label))
    return select_labeled_samples(Samples(ids, oil_tests), directory)


def _parse_tc10_value(text: str) -> float:
    return 0.0 if text == "-" or text.startswith("<") else float(text)
