"""Tests that every claim holds on results that agree with it. A claim with swapped arguments would fail."""

import numpy as np

from papers.leaves.paper import PAPER
from papers.leaves.study import comparison
from papers.leaves.study.perturbations import PERTURBATIONS
from tests.synthetic_results import Performance, assert_all_hold, make_dataset, make_outputs, make_results


def test_comparison_claims_hold_on_agreeing_results():
    data = make_dataset(PAPER)

    def make_performance(accuracy, novelty_gap):
        def probe(seed):
            outputs = make_outputs(data, accuracy)[:: comparison.PERTURBATION_STRIDE]
            noise = np.random.default_rng(seed).normal(size=len(data.samples))
            novelty = novelty_gap * comparison.get_unknown_species_mask(data, seed) + noise
            return dict.fromkeys(PERTURBATIONS, outputs) | {"novelty": novelty}

        return Performance(accuracy, probe_outputs=probe)

    performances = {
        comparison.BEST: make_performance(0.95, novelty_gap=2),
        comparison.BASELINE: make_performance(0.7, novelty_gap=1),
        comparison.CLASS_TOKEN_BASELINE: make_performance(0.6, novelty_gap=1),
        comparison.BEST + comparison.QUARTER_SUFFIX: Performance(0.6),
    }
    study = comparison.LeavesComparison(data)
    assert_all_hold(study.claims(make_results(study, performances)), 4 + len(PERTURBATIONS))
