from types import SimpleNamespace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from common.data.samples import Samples
from common.inference.model import Predictions
from papers.leaves.data.simulate import render_leaf, sample_leaf_shape
from papers.leaves.prediction.causes import (
    BUSY_BACKGROUND,
    NO_CAUSE,
    SEVERAL_OBJECTS,
    add_cause_warnings,
    detect_cause,
)
from tests.papers.leaves.conftest import add_cluttered_background


def make_photo(seed):
    rng = np.random.default_rng(seed)
    return render_leaf(sample_leaf_shape(rng), rng)


@settings(max_examples=10, derandomize=True, deadline=None)
@given(seed=st.integers(0, 1000))
def test_detect_cause_finds_none_for_one_leaf_on_paper(seed):
    assert detect_cause(make_photo(seed), trained_on_busy_backgrounds=False) == NO_CAUSE


def test_detect_cause_reports_clutter_only_if_training_data_had_none():
    photo = add_cluttered_background(make_photo(0), 0)
    assert detect_cause(photo, trained_on_busy_backgrounds=False) == BUSY_BACKGROUND
    assert detect_cause(photo, trained_on_busy_backgrounds=True) == NO_CAUSE


def test_add_cause_warnings_adds_only_detected_causes(tmp_path):
    photo = make_photo(0)
    files = [tmp_path / "one.png", tmp_path / "two.png"]
    Image.fromarray(photo).save(files[0])
    Image.fromarray(np.hstack([photo, photo[:, ::-1]])).save(files[1])
    samples = Samples(["one", "two"], files)
    predictions = Predictions(samples, None, None, None, {"label": ["oak"] * 2}, ["unfamiliar"] * 2, [""] * 2)
    add_cause_warnings(predictions, SimpleNamespace(card=SimpleNamespace(facts={})))
    assert predictions.notes == ["", f"likely cause: {SEVERAL_OBJECTS}"]
