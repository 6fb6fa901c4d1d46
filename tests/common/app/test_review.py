"""Tests that `train` reads the labels that the user decides on."""

import shutil

import numpy as np
import pytest
from PIL import Image

from common.app.review import EXCLUDED, LabelReview
from common.app.uploads import Upload
from common.app.workspace import Workspace
from common.data.dataset import open_data
from common.errors import UserError
from common.paper import load_paper
from common.utils.io import write_json
from papers.hazmat.data.simulate import write_tub
from papers.oilwell.data import simulate
from papers.weldpool.data.simulate import simulate_run
from tests.videos import encode_video

GAS_TABLE = """\
id,unit,fluid,H2,CH4,C2H6,C2H4,C2H2,label
a,T1,,100,20,30,40,55,D1
b,T1,,10,2,3,4,0,normal
c,T2,,300,400,90,700,5,
d,T3,natural ester,50,40,300,20,0,T1
e,T4,,900,50,10,1,0,
"""


@pytest.fixture
def source_directory(tmp_path):
    (tmp_path / "source").mkdir()
    return tmp_path / "source"


def upload_directory(paper_name, directory):
    files = [(str(path.relative_to(directory)), path) for path in sorted(directory.rglob("*.*"))]
    return Upload.from_files(Workspace(directory.with_name("runs")), load_paper(paper_name), files)


def read_training_samples(review):
    return open_data(review.upload.paper, list(map(str, review.save()))).samples


def make_noise_image(seed, shape=(48, 64)):
    return np.random.default_rng(seed).integers(0, 255, shape, np.uint8)


def test_save_writes_only_file_labels_and_user_labels(source_directory):
    (source_directory / "lab.csv").write_text(GAS_TABLE)
    upload = upload_directory("dga", source_directory)
    LabelReview(upload).set_labels({0: EXCLUDED, 1: "My fault", 2: "T3"})
    LabelReview(upload).set_labels({0: None, 2: "my_FAULT"})
    samples = read_training_samples(LabelReview(upload))
    assert dict(zip(samples.ids, samples.targets, strict=True)) == {
        "a": "D1",
        "b": "My fault",
        "c": "My fault",
    }
    assert samples.raw[2].gases[:5] == (300, 400, 90, 700, 5)
    assert samples.groups[0] == samples.groups[1] != samples.groups[2]
    assert (
        (source_directory / "lab.csv").read_text()
        == (upload.files_directory / "lab.csv").read_text()
        == GAS_TABLE
    )


def test_review_order_puts_disputed_labels_before_untrusted_predictions(source_directory):
    (source_directory / "lab.csv").write_text(GAS_TABLE)
    upload = upload_directory("dga", source_directory)
    rows = [("D2", "ok"), ("PD", "ok"), ("T3", "uncertain"), (None, "unreadable"), ("PD", "unfamiliar")]
    prediction_rows = [{"label": label, "confidence": 0.9, "status": status} for label, status in rows]
    write_json(upload.predictions_directory / "answers.json", prediction_rows)
    write_json(upload.predictions_directory / "judgement.json", {"model": "shipped model"})
    review = LabelReview(upload)
    review.samples.targets[1] = "a class that the model does not know"
    assert review.review_order == [0, 4, 2, 1]


def test_decision_is_orphaned_when_options_change_the_sample(source_directory):
    (source_directory / "lab.csv").write_text(GAS_TABLE)
    upload = upload_directory("dga", source_directory)
    LabelReview(upload).set_labels({2: "T3"})
    upload.run_prediction("", {"columns": "H2=CH4,CH4=H2"})
    review = LabelReview(upload)
    assert review.get_target(2) is None
    assert review.orphaned_decision_count == 1


def test_save_preserves_wells_and_units_of_cards(source_directory):
    simulate.write_wells(source_directory, 1, [list(simulate.CONDITION_RANGES)])
    (source_directory / "bare").mkdir()
    (source_directory / "bare/card.csv").write_text(
        "position,load\n" + "".join(f"{x},{y}\n" for x, y in make_card_points())
    )
    review = LabelReview(upload_directory("oilwell", source_directory))
    review.set_labels({0: "new"})
    samples = read_training_samples(review)
    assert samples.targets == ["new", *review.samples.targets[1:]]
    for original, saved in zip(review.samples.raw, samples.raw, strict=True):
        assert np.allclose(original.position, saved.position, atol=1e-6)
        assert np.allclose(original.load, saved.load, atol=1e-6)
        assert (original.units.is_known, original.is_downhole) == (saved.units.is_known, saved.is_downhole)
        assert bool(original.well) == bool(saved.well) == (original is not review.samples.raw[0])
        if original.well:
            assert np.allclose(original.well.rods, saved.well.rods)
            for name in "strokes_per_min", "damping", "plunger_diameter", "inclination":
                assert getattr(original.well, name) == getattr(saved.well, name)


def make_card_points():
    crank_angles = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    return zip(-np.cos(crank_angles), np.tanh(3 * np.sin(crank_angles)), strict=True)


def test_save_copies_photos_into_class_directories(source_directory):
    for seed, name in enumerate(["oak/1.png", "elm/1.png", "test/elm/2.png"]):
        (source_directory / "trees" / name).parent.mkdir(parents=True)
        Image.fromarray(make_noise_image(seed)).save(source_directory / "trees" / name)
    review = LabelReview(upload_directory("leaves", source_directory))
    review.set_labels({review.keys.index("trees/oak/1.png"): "elm"})
    for label in "../up", "test", "=1+1", " ":
        with pytest.raises(UserError, match="label"):
            review.set_labels({0: label})
    directory = review.upload.corrections_directory
    saved_names = {path.relative_to(directory).as_posix() for path in directory.rglob("*.png")}
    assert saved_names == {"elm/1.png", "elm/1-2.png", "test/elm/2.png"}
    assert len(LabelReview(review.upload).decisions) == 1
    assert (review.upload.files_directory / "trees/oak/1.png").exists()


def test_label_segment_excludes_records_of_a_drive(source_directory):
    write_tub(source_directory / "tub", complex_scene=False, frame_count=12, seed=0)
    review = LabelReview(upload_directory("hazmat", source_directory))
    review.label_segment(*review.recordings, 3, 9, EXCLUDED)
    review.label_segment(*review.recordings, 5, 5, None)
    samples = read_training_samples(review)
    expected_samples = review.samples.select_samples([0, 1, 2, 5, 10, 11])
    assert ([path.resolve() for path in samples.raw], samples.targets) == (
        expected_samples.raw,
        expected_samples.targets,
    )
    with pytest.raises(UserError, match="runs from 0 to 11"):
        review.label_segment(*review.recordings, 20, 30, EXCLUDED)


def test_label_segment_overrides_video_label_table_per_frame(source_directory, tmp_path):
    encode_video(
        source_directory / "weld.mp4",
        [frame.image for frame in simulate_run("normal", np.random.default_rng(0), 3)],
    )
    (source_directory / "labels.csv").write_text("video,start,end,label\nweld.mp4,,,good\n")
    review = LabelReview(upload_directory("weldpool", source_directory))
    (video,) = review.recordings
    review.label_segment(video, video.timestamps[4], video.timestamps[7], "burn-through")
    review.label_segment(video, video.timestamps[8], video.timestamps[8], EXCLUDED)
    shutil.rmtree(source_directory)
    samples = read_training_samples(review)
    expected = dict.fromkeys([0, 1, 2, 3, 9, 10, 11], "good") | dict.fromkeys(range(4, 8), "burn-through")
    assert {raw.number: label for raw, label in zip(samples.raw, samples.targets, strict=True)} == expected
