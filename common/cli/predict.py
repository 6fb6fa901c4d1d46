"""`python -m papers.<paper>.predict`"""

import sys
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from common.cli.checks import check_writable_directory
from common.cli.parser import CommandParser, entry_point
from common.data.outputs import check_replaceable, replace_output
from common.data.samples import Samples
from common.data.tables.read_report import summarize_report
from common.errors import UserError
from common.inference.writers import WRITERS, format_csv, print_table, write_excel
from common.paper import Paper
from common.reporting.presenter import load_presenter
from common.utils.logging import log_warnings, logger
from common.utils.text import format_count

if TYPE_CHECKING:
    from common.inference.model import Model, Predictions


def get_output_suffixes(paper: Paper) -> tuple[str, ...]:
    """Return the file extensions that `--out` accepts for `paper`."""
    if load_presenter(paper).writes_video:
        return *WRITERS, ".html", ".mp4"
    return *WRITERS, ".html"


@entry_point
def main(paper: Paper, arguments: Sequence[str] | None = None) -> int:
    description = "Predict samples. Exit status: 0 on success, 1 if some were unreadable, 2 on an error."
    usage = "[RUN|MODEL.onnx]" if paper.bundled_model else "RUN|MODEL.onnx"
    parser = CommandParser(paper, "predict", description, f"{usage} INPUT... [--out FILE]")
    default_help = " (default: the bundled model)" if paper.bundled_model else ""
    parser.add_argument(
        "paths",
        type=Path,
        nargs="+",
        metavar="PATH",
        help=f"a run directory or a model file{default_help}, then the input files or directories",
    )
    parser.add_argument(
        "--out",
        type=Path,
        metavar="FILE",
        help=f"output file: {', '.join(get_output_suffixes(paper))} (default: standard output)",
    )
    options = parser.parse_options(arguments)
    paper = parser.bind_paper_options(options)

    from common.inference.model import UNREADABLE, Model

    model_path, *input_paths = options.paths
    if paper.bundled_model and not _is_model_argument(model_path, has_more_paths=bool(input_paths)):
        model_path = paper.bundled_model
        input_paths = options.paths
    if not input_paths:
        parser.error("expected a model, followed by input files or directories")
    is_bundled_model = paper.bundled_model and model_path.resolve() == paper.bundled_model.resolve()
    for name in paper.option_values:
        if paper.options[name].applies_to_bundled_model and not is_bundled_model:
            raise UserError(f"--{name} would have no effect: it applies only to the bundled model")
    model = Model(paper, model_path)
    if options.out:
        check_output_path(options.out, paper, [*input_paths, *_get_training_paths(model)])
    samples, errors = read_inputs(paper, input_paths)
    if not samples:
        return 2
    if is_bundled_model and (notice := load_presenter(paper).bundled_model_notice):
        logger.warning(notice)
    if model.card.simulated:
        logger.warning("This model was trained on simulated data.")
    predictions = model.predict(samples)

    unreadable_indices = [index for index, status in enumerate(predictions.statuses) if status == UNREADABLE]
    if sys.stdout.isatty() and not options.out:
        print_table(predictions.columns, load_presenter(paper).terminal_columns)
    else:
        log_warnings([f"{samples.ids[index]}: {predictions.notes[index]}" for index in unreadable_indices])
        with replace_output("predict", options.out) if options.out else nullcontext():
            write_predictions(predictions, model, options.out)
    return 1 if unreadable_indices or errors else 0


def _is_model_argument(path: Path, has_more_paths: bool) -> bool:
    """Return whether the first positional argument, `path`, names a model rather than an input.

    A missing path before other paths counts as a model, so that a mistyped run directory is an error instead
    of a silent fallback to the bundled model.
    """
    is_run_directory = any((path / name).exists() for name in ("model.onnx", "config.yaml"))
    return path.suffix.lower() == ".onnx" or is_run_directory or (has_more_paths and not path.exists())


def _get_training_paths(model: "Model") -> list[Path]:
    """Return the data that the run of `model` was trained on, which may be a saved table of predictions."""
    if not model.path.with_name("config.yaml").exists():
        return []

    from common.runs.run_directory import Run

    try:
        sources = Run(model.path.parent).read_record()["data"]
    except UserError:  # The model file was copied beside another program's config.yaml.
        return []
    return [Path(source) for source in ([sources] if isinstance(sources, str) else sources)]


def check_output_path(
    output_path: Path, paper: Paper, input_paths: list[Path], command_name: str = "predict"
) -> None:
    """Raise `UserError` unless the command can write `output_path` without losing a user's file."""
    if output_path.suffix.lower() not in get_output_suffixes(paper):
        raise UserError(f"--out {output_path}: the name must end in {', '.join(get_output_suffixes(paper))}")
    if output_path.is_dir():
        raise UserError(f"--out {output_path} is a directory")
    check_writable_directory(output_path.parent)
    protected_paths = [*input_paths, *paper.option_paths]
    if output_path.exists() and any(path.exists() and output_path.samefile(path) for path in protected_paths):
        raise UserError(f"--out {output_path} would overwrite an input or the run's training data")
    check_replaceable(command_name, output_path)


def read_inputs(paper: Paper, input_paths: list[Path]) -> tuple[Samples, list[UserError]]:
    """Return the samples of all readable `input_paths`, and the errors of the others, which are logged."""
    batches = []
    errors = []
    for path in input_paths:
        try:
            batches.append(paper.read_unlabelled(path))
        except UserError as error:
            errors.append(error)
    samples = paper.concatenate_samples(batches)
    log_warnings([*(f"error: {error}" for error in errors), *samples.notes])
    log_warnings(summarize_report(samples.read_report))
    if not errors:
        samples.check_options()
    return samples, errors


def write_predictions(predictions: "Predictions", model: "Model", output_path: Path | None) -> None:
    """Write `predictions` in the format of `output_path`'s suffix, or as CSV to standard output."""
    if not output_path:
        sys.stdout.buffer.write(format_csv(predictions.columns, "\n").encode(errors="backslashreplace"))
        sys.stdout.flush()
        return
    suffix = output_path.suffix.lower()
    if suffix == ".html":
        from common.reporting.examples import build_predictions_section
        from common.reporting.html import write_html_report

        paper_sections = load_presenter(model.paper).build_sections(predictions, model)
        sections = paper_sections or [build_predictions_section(model, predictions)]
        subtitle = f"Answers of a model trained on {model.card.data} data."
        write_html_report(output_path, model.paper.title, subtitle, sections, predictions.read_report)
    elif suffix == ".xlsx":
        sheets = load_presenter(model.paper).build_sheets(predictions)
        write_excel(output_path, predictions.columns, sheets, predictions.read_report)
    elif suffix == ".mp4":
        load_presenter(model.paper).write_video(predictions, model, output_path)
    else:
        WRITERS[suffix](output_path, predictions.columns)
    logger.info(f"Wrote {format_count(len(predictions.samples), 'row')} to {output_path}")
