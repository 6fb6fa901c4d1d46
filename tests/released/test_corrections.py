"""The uploads, predictions and corrections that the app stored in format 2 still open."""

import json
from pathlib import Path

import pytest

from common.app.review import LabelReview
from common.app.uploads import Upload
from common.app.workspace import Workspace
from common.data.dataset import open_data
from common.paper import load_paper

pytestmark = [
    pytest.mark.parametrize("format_version", [2]),
    pytest.mark.parametrize("paper_name", ["dga", "hazmat", "leaves", "oilwell", "weldpool"]),
]


@pytest.fixture
def expected(paper_name, workspace):
    return json.loads(Path("expected/app/corrections.json").read_text())[paper_name]


def read_training_targets(paper, sources):
    """Return the targets of the dataset in `sources`, with tuples as the lists that JSON stores."""
    return json.loads(json.dumps(open_data(paper, list(map(str, sources))).samples.targets))


def test_corrections_stay_with_their_samples_and_load_as_training_data(paper_name, expected, workspace):
    paper = load_paper(paper_name)
    assert read_training_targets(paper, expected["sources"]) == expected["training_targets"]
    review = LabelReview(Upload.list_all(Workspace(workspace / "runs"), paper)[expected["batch"]])
    assert [review.get_decision(index) for index in range(len(review.samples))] == expected["decisions"]
    assert review.prediction_record.model == expected["model"]
    assert [row["status"] for row in review.prediction_rows] == expected["statuses"]
    assert read_training_targets(paper, review.save()) == expected["training_targets"]
