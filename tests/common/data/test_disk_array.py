import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from common.data import disk_array
from common.data.dataset import open_data
from common.data.splits import sample_balanced
from common.paper import load_paper
from common.training.fit import fit_modules
from tests.conftest import SMALL_OVERRIDES_BY_PAPER


@given(
    st.slices(12) | st.lists(st.integers(0, 11)).map(lambda rows: np.array(rows, int)) | st.integers(-12, 11)
)
def test_disk_array_indexing_matches_numpy(rows):
    values = np.random.default_rng(0).random((12, 2, 3), np.float32)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(disk_array, "MAX_IN_MEMORY_BYTES", 100)
        array = disk_array.allocate_zeros(values.shape, np.float32)
        array[[3, 0]] = values[[3, 0]]
        array[1] = values[1]
        assert not array[2].any()
        array[2:] = values[2:]
        selection = array[rows]
    assert isinstance(selection, disk_array.DiskArray) == (values[rows].nbytes > 100)
    np.testing.assert_array_equal(np.asarray(selection), values[rows])


@pytest.mark.parametrize("name", ["weldpool", "oilwell", "leaves", "hazmat"])
def test_disk_backed_dataset_trains_same_model(name, trained_run, monkeypatch):
    paper = load_paper(name)
    in_memory_run = trained_run(paper)
    preprocess_config = paper.config().changed(SMALL_OVERRIDES_BY_PAPER.get(name, {})).preprocess
    data = open_data(paper, "simulated")
    monkeypatch.setattr(
        disk_array, "MAX_IN_MEMORY_BYTES", data.preprocess(preprocess_config).values.nbytes // 2
    )
    assert isinstance(data.preprocess(preprocess_config).values, disk_array.DiskArray)
    config = paper.config().changed(
        SMALL_OVERRIDES_BY_PAPER.get(name, {}) | {"trainer.epochs": 6, "trainer.check_every": 3}
    )
    data = data.trainable(preprocess_config)
    module = paper.load_module_type()(config, data.outputs)
    fit_modules([module], [paper.load_datamodule_type()(data, config)])
    expected = torch.load(in_memory_run / "checkpoints/model.ckpt", "cpu")["state_dict"]
    torch.testing.assert_close(dict(module.state_dict()), dict(expected))


@given(st.lists(st.integers(0, 4), min_size=1), st.integers(5, 30))
def test_sample_balanced_covers_every_class_and_reaches_max_count(strata, max_count):
    indices = sample_balanced(np.array(strata), max_count)
    assert len(set(indices)) == len(indices) == min(max_count, len(strata))
    assert set(np.array(strata)[indices]) == set(strata)
