import csv
import re

import numpy as np
from playwright.sync_api import expect

from common.inference.writers import write_csv
from papers.dga.data.simulate import simulate_samples
from papers.dga.standards.gases import FAULT_GASES
from papers.hazmat.data.simulate import write_tub

MARKUP_ID = "<b>{{7*7}}${7*7}"


def read_csv_rows(path):
    return list(csv.DictReader(path.read_text("utf-8-sig").splitlines()))


def test_training_uses_corrected_labels_and_can_be_stopped(app, server, tmp_path):
    gases, labels = simulate_samples(np.random.default_rng(0), samples_per_class=5)
    columns = {"id": [MARKUP_ID, *range(1, len(labels))], "label": ["T1", *labels[1:].tolist()]}
    gases[0] = 800, 150, 20, 300, 900  # The gas pattern of an arc.
    write_csv(tmp_path / "tests.csv", columns | dict(zip(FAULT_GASES, gases.T.tolist(), strict=True)))
    app.open_tabs("Transformers", "Correct and train")
    app.drop_paths(tmp_path / "tests.csv")
    app.expect_text(MARKUP_ID)
    app.page.once("dialog", lambda dialog: dialog.accept("d2"))
    app.get_field(f"Label of {MARKUP_ID}").select_option(label="a new label …")
    app.expect_text("Saved in")
    expect(app.get_field(f"Label of {MARKUP_ID}")).to_have_value("D2")
    saved_rows = read_csv_rows(server.runs_directory / "app/dga/corrections/tests/samples.csv")
    assert [row["label"] for row in saved_rows] == ["D2", *labels[1:]]

    app.page.locator(".sample select:visible").nth(1).select_option(label="leave it out")
    app.expect_text(f"{len(labels) - 1} of {len(labels)} ")
    app.click_button("Train")
    app.expect_text(re.compile(rf"Recipe best on .*\b{len(labels) - 1} "))
    app.expect_text("so far")
    app.click_button("Stop")
    app.expect_text("Training was stopped, so no model was written.")


def test_paper_without_hooks_trains_and_predicts(app):
    app.open_tabs("toy", "Try")
    app.click_button("Use an example")
    app.expect_text("This paper has no bundled model")
    app.open_tabs("Correct and train")
    expect(app.get_field("simulated-example")).to_be_checked()
    app.click_button("Train")
    app.click_button("Use the new model")
    expect(app.get_field("Model")).to_have_value("toy/model-simulated-example")
    app.open_tabs("Try")
    app.expect_report_text("of a model trained on")


def test_segment_editor_excludes_and_restores_tub_records(app, server, tmp_path):
    write_tub(tmp_path / "tub", complex_scene=False, frame_count=10, seed=0)
    app.open_tabs("Inspection car", "Correct and train")
    app.drop_paths(tmp_path / "tub")
    app.expect_text("10 of 10 frames will be used for training")
    app.page.get_by_role("slider").locator("visible=true").fill("6")
    app.expect_text("record: 6")
    app.click_button("Start here")
    expect(app.get_field("From (record)")).to_have_value("6")
    app.click_button("Leave this segment out")
    app.expect_text("6 to 9: left out")
    assert len(read_csv_rows(server.runs_directory / "app/hazmat/corrections/tub/tub.csv")) == 6
    app.click_button("Undo")
    app.expect_text("10 of 10 frames will be used for training")


def test_segment_editor_labels_weld_video(app, server):
    app.open_tabs("Welds", "Correct and train")
    app.click_button("Use an example")
    app.expect_text("0 of 200 frames will be used for training")
    app.get_field("From (seconds)").fill("4")
    app.get_field("Label").fill("burn-through")
    app.get_field("Label").press("Enter")
    app.click_button("Label this segment")
    app.expect_text("4 to 7.96: burn-through")
    (row,) = read_csv_rows(server.runs_directory / "app/weldpool/corrections/simulated-example/labels.csv")
    assert (float(row["start"]), row["end"], row["label"]) == (4, "", "burn-through")
