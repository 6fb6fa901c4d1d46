import numpy as np

from common.data.samples import Samples
from common.inference.model import Model
from papers.oilwell.data.teacher import TEACHERS
from papers.oilwell.paper import PAPER
from tests.papers.oilwell.prediction.synthetic_cards import make_surface_card

RELEASED_TEACHER_DIGEST = "80343083ac61372c2589"


def test_teachers_list_their_outputs_in_order():
    for teacher in TEACHERS.values():
        assert Model(PAPER, teacher.path).card.outputs == teacher.conditions


def test_config_without_teacher_version_uses_released_teacher():
    values = PAPER.config("best").to_dict()
    del values["preprocess"]["teacher_version"]
    values["preprocess"]["card"] = "surface"
    config = PAPER.config_type.parse(values)
    samples = Samples(["card"], [make_surface_card()])
    preprocess_config = PAPER.resolve_auto_values(config.preprocess, samples)
    assert preprocess_config.teacher == RELEASED_TEACHER_DIGEST
    log_probabilities = PAPER.preprocess(samples, preprocess_config).values[:, -12:]
    np.testing.assert_allclose(np.exp(log_probabilities).sum(), 1, atol=1e-5)
    assert PAPER.load_module_type()(config, ["normal", "sand"]).network.trust.shape == (12,)
