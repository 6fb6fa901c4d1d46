"""Factories for oil tests and histories, and helpers that predict with the bundled model."""

from datetime import date, timedelta
from functools import cache

import numpy as np

from common.data.samples import Samples
from common.inference.model import load_model
from papers.dga.data.oil_test import OilTest
from papers.dga.paper import PAPER
from papers.dga.standards.gases import GASES

START_DATE = date(2020, 1, 1)
NORMAL_GASES = {"H2": 12, "CH4": 6, "C2H6": 4, "C2H4": 3, "C2H2": 0}
THERMAL_GASES = {"H2": 200, "CH4": 550, "C2H6": 140, "C2H4": 1200, "C2H2": 6}
ARCING_GASES = {"H2": 500, "CH4": 130, "C2H6": 20, "C2H4": 220, "C2H2": 290}


@cache
def load_bundled_model(**options):
    return load_model(PAPER.bundled_model, **options)


def make_sample(day=None, transformer_id="A", gases=NORMAL_GASES, scale=1, detection_limits=None, **fields):
    """Return an oil test taken `day` days after `START_DATE`, with `gases` multiplied by `scale`.

    `fields` overrides single gases by name, or sets any other field of `OilTest`.
    """
    ppm = tuple(fields.pop(gas, gases.get(gas, np.nan) * scale) for gas in GASES)
    limits = tuple((detection_limits or {}).get(gas, 0.0) for gas in GASES)
    sample_date = None if day is None else START_DATE + timedelta(day)
    return OilTest(ppm, transformer_id=transformer_id, day=sample_date, detection_limits=limits, **fields)


def make_history(gas, values, interval_days=91, **fields):
    """Return evenly spaced oil tests of one transformer, in which `gas` takes `values`."""
    return [make_sample(index * interval_days, **{gas: ppm}, **fields) for index, ppm in enumerate(values)]


def predict_samples(oil_tests, **options):
    ids = list(map(str, range(len(oil_tests))))
    return load_bundled_model(**options).predict(Samples(ids, list(oil_tests)))


def predict_latest(oil_tests, **options):
    """Return the output row of the last of `oil_tests`."""
    return predict_samples(oil_tests, **options)[len(oil_tests) - 1]


def rank_transformers(oil_tests, **options):
    """Return the transformer ids, most urgent first."""
    predictions = predict_samples(oil_tests, **options)
    ranked_ids = sorted(set(zip(predictions["rank"], predictions["unit"], strict=True)))
    return [transformer_id for _, transformer_id in ranked_ids]
