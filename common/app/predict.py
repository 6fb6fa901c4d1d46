"""The web app's `predict`, which writes one prediction in every format. `Upload.run_prediction` runs it."""

import json
import os
import sys
from pathlib import Path

from common.cli.parser import entry_point
from common.cli.predict import read_inputs, write_predictions
from common.errors import MissingColumnsError
from common.inference.model import Model
from common.paper import load_paper
from common.reporting.presenter import load_presenter
from common.utils.io import write_json
from common.utils.logging import logger
from common.utils.signatures import CURRENT_COMMAND

MISSING_COLUMNS_FILE = "missing_columns.json"


@entry_point
def main(request_path: Path) -> int:
    """Run the request in the JSON file `request_path`, and write the outputs beside it."""
    CURRENT_COMMAND.set("predict")
    request = json.loads(request_path.read_bytes())
    output_directory = request_path.parent
    paper = load_paper(request["paper"]).with_options(**request["options"])
    model = Model(paper, request["model"])
    os.chdir(request["directory"])  # Predictions and messages then name the files by relative paths.
    samples, read_errors = read_inputs(paper, list(map(Path, request["inputs"])))
    column_errors = [error for error in read_errors if isinstance(error, MissingColumnsError)]
    if column_errors:
        write_json(
            output_directory / MISSING_COLUMNS_FILE, [column_errors[0].names, column_errors[0].headers]
        )
    if not samples:
        return 2
    if model.path == paper.bundled_model and (notice := load_presenter(paper).bundled_model_notice):
        logger.warning(notice)
    predictions = model.predict(samples)
    for suffix in "json", "csv", "html", "xlsx":
        write_predictions(predictions, model, output_directory / f"answers.{suffix}")
    return 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
