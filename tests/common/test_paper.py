import pickle
from dataclasses import FrozenInstanceError

import pytest

from common.cli.checks import find_one_class_recipe
from common.paper import load_paper


@pytest.mark.parametrize("attribute", ["option_values", "embedded_asset", "sampling", "new_attribute"])
def test_paper_rejects_assignment(attribute):
    with pytest.raises(FrozenInstanceError, match=attribute):
        setattr(load_paper("dga"), attribute, None)


def test_option_values_are_read_only():
    with pytest.raises(TypeError):
        load_paper("dga").option_values["units"] = "ppm"


def test_copies_accumulate_options_and_asset_and_survive_pickling():
    original = load_paper("dga")
    copy = original.with_options(units="ppb", dates="dmy").with_asset(b"asset").with_options(units="ppm")
    restored = pickle.loads(pickle.dumps(copy))
    assert restored.option_values == {"units": "ppm", "dates": "dmy"}
    assert restored.embedded_asset == b"asset"
    assert not original.option_values
    assert not original.embedded_asset


def test_one_class_recipe_is_found_from_the_configs():
    assert find_one_class_recipe(load_paper("weldpool")) == "anomaly"
    assert find_one_class_recipe(load_paper("dga")) is None
