"""The claims on synthetic results that agree with all of them. A claim with swapped arguments would fail."""

import numpy as np

from common.inference.model import OK
from papers.oilwell.data.conditions import FLUID_POUND, NORMAL
from papers.oilwell.paper import PAPER
from papers.oilwell.prediction.families import get_family
from papers.oilwell.study import comparison, zero_shot
from tests.synthetic_results import Performance, assert_all_hold, make_dataset, make_outputs, make_results


class FakePredictions(dict):
    """The columns and statuses of a prediction."""

    @property
    def statuses(self):
        return self["status"]


def test_comparison_claims_hold_on_agreeing_results():
    study = comparison.Comparison(make_dataset(PAPER))
    performances = {comparison.BEST: Performance(0.8), "Extra trees with our features": Performance(0.6)}
    claims = study.claims(make_results(study, performances))
    assert_all_hold(claims, 2)
    assert claims[0].text.endswith("the strongest baseline (Extra trees with our features)")


def test_bundled_model_claims_hold_on_agreeing_results():
    data = make_dataset(PAPER, (NORMAL, FLUID_POUND))
    labels = [data.outputs[index] for index in np.argmax(make_outputs(data, 0.97), 1)]
    study = zero_shot.ZeroShotStudy(data)
    study.predictions = FakePredictions(
        label=labels, family=list(map(get_family, labels)), status=[OK] * len(labels)
    )
    assert_all_hold(study.claims(make_results(study, {zero_shot.TREES: Performance(0.6, 0.6)})), 2)
