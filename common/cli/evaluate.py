"""`python -m papers.<paper>.evaluate`"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from common.cli.checks import check_writable_directory
from common.cli.parser import CommandParser, entry_point
from common.data.outputs import check_replaceable
from common.data.samples import normalize_label
from common.errors import UserError
from common.paper import Paper
from common.reporting.presenter import load_presenter
from common.utils.io import sanitize_file_name
from common.utils.text import format_count, format_list

if TYPE_CHECKING:
    from common.data.dataset import Dataset

OUTPUT_NAMES = ("report.html", "metrics.json")


@entry_point
def main(paper: Paper, arguments: Sequence[str] | None = None) -> int:
    description = "Evaluate a model on labeled samples that it was not trained on."
    parser = CommandParser(paper, "evaluate", description, "RUN [--data SET|PATH] [--out DIR]")
    parser.add_argument("run", type=Path, metavar="RUN", help="a run directory or a model file")
    parser.add_data_argument("the run's data")
    parser.add_argument(
        "--out", type=Path, metavar="DIR", help="output directory (default: in RUN/evaluations)"
    )
    options = parser.parse_options(arguments)
    paper = parser.bind_paper_options(options)

    from common.data.dataset import open_data
    from common.inference.model import Model
    from common.reporting.evaluation import EvaluationReport
    from common.runs.run_directory import Run

    model = Model(paper, options.run)
    run = Run(model.path.parent)
    if not options.data and not run.config_path.exists():
        raise UserError("a model file outside a run directory needs --data")
    if options.out:
        if (options.out / "config.yaml").exists():
            raise UserError(
                f"{options.out} holds a run, whose report would be overwritten; choose another --out"
            )
        check_replaceable("evaluate", *(options.out / name for name in OUTPUT_NAMES))
    check_writable_directory(options.out or (run.directory if run.config_path.exists() else Path("runs")))
    if options.data:
        paper = model.paper
    else:
        paper = model.paper.with_options(**run.read_record()["options"] | paper.option_values)
    data = open_data(paper, options.data or run.read_data_source())
    if not (paper.quantities or model.is_one_class):
        data = _drop_unknown_classes(data, model.card.outputs)
    data = data.drop_unreadable(model.preprocess_config)
    is_refitted = run.scored_model_path.exists()
    seen_rows = run.read_split_rows(include_test=is_refitted)
    inherited_rows = run.read_inherited_rows() if seen_rows else []
    if is_refitted and not _find_unseen_indices(data, seen_rows + inherited_rows):
        data = data.with_note(
            "The final model was trained on all of this data, so the model before the refit is evaluated."
        )
        model = Model(model.paper, run.scored_model_path)
        seen_rows = run.read_split_rows()
    data = _drop_seen_samples(data, seen_rows + inherited_rows)

    evaluation_name = sanitize_file_name(f"{data.name}-{data.fingerprint[:6]}")
    if run.config_path.exists():
        base_directory = run.directory
    else:
        base_directory = Path("runs", paper.name, sanitize_file_name(model.path.stem))
    output_directory = options.out or base_directory / "evaluations" / evaluation_name
    check_replaceable("evaluate", *(output_directory / name for name in OUTPUT_NAMES))
    report = load_presenter(paper).build_evaluation_report(model, data) or EvaluationReport(model, data)
    benchmark_metrics, sections = load_presenter(paper).run_benchmark(model, data)
    report.write(output_directory, {"trial": benchmark_metrics} if benchmark_metrics else {}, sections)
    print(report.format_summary())
    for name, value in benchmark_metrics.items():
        print(f"{name.replace('_', ' ').capitalize()}: {value:g}")
    print(f"Report: {output_directory / 'report.html'}")
    return 0


def _drop_unknown_classes(data: "Dataset", classes: list[str]) -> "Dataset":
    """Drop the samples whose normalized label is not one of `classes`, and add a note that counts them."""
    known_labels = {normalize_label(label) for label in classes}
    unknown_labels = [label for label in data.outputs if normalize_label(label) not in known_labels]
    if not unknown_labels:
        return data
    description = (
        f"labels that the model does not know: {format_list(unknown_labels)} "
        f"(it knows {format_list(classes)})"
    )
    known_indices = [index for index, label in enumerate(data.samples.targets) if label not in unknown_labels]
    if not known_indices:
        raise UserError(f"{data.name} has only {description}")
    dropped_count = len(data.samples) - len(known_indices)
    note = f"Left out {format_count(dropped_count, 'sample')} with {description}."
    return data.extract_samples(known_indices).with_note(note)


def _find_unseen_indices(data: "Dataset", seen_rows: list[dict[str, str]]) -> list[int]:
    """Return the indices of the samples that are no duplicate or near-duplicate of any of `seen_rows`."""
    seen_digests = {row["digest"] for row in seen_rows}
    new_indices = [index for index, digest in enumerate(data.duplicate_digests) if digest not in seen_digests]
    seen_ids = [row["id"] for row in seen_rows]
    near_duplicates = data.paper.sampling.find_near_duplicates(
        data.samples.select_samples(new_indices), seen_ids
    )
    return [
        sample_index for new_index, sample_index in enumerate(new_indices) if new_index not in near_duplicates
    ]


def _drop_seen_samples(data: "Dataset", seen_rows: list[dict[str, str]]) -> "Dataset":
    """Drop the samples that trained or calibrated the model, and warn of shared group names."""
    if not seen_rows:
        return data.with_note(
            "The model's directory has no splits.csv, so its training samples cannot be excluded."
        )
    unseen_indices = _find_unseen_indices(data, seen_rows)
    seen_groups = {row["group"] for row in seen_rows}
    sample_noun = data.paper.sample_noun
    group_noun = data.group_noun
    if not unseen_indices:
        raise UserError(f"the model was trained on all of {data.name}, so no sample is left to evaluate")
    if dropped_count := len(data.samples) - len(unseen_indices):
        data = data.select_samples(unseen_indices).with_note(
            f"Left out {format_count(dropped_count, sample_noun)} that trained or calibrated the model."
        )
    if overlap_count := sum(group in seen_groups for group in data.samples.groups):
        data = data.with_note(
            f"For {format_count(overlap_count, sample_noun)}, the training data has a {group_noun} "
            f"of the same name. If it is the same {group_noun}, the metrics are optimistic."
        )
    return data
