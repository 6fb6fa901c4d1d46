"""The web app's hooks for dissolved gas tables."""

from dataclasses import replace
from datetime import date, timedelta
from pathlib import Path

import numpy as np

from common.app.hooks import EXAMPLE_SEED, AppHooks
from common.data.samples import Samples
from common.data.tables.vocabulary import is_missing
from common.inference.writers import write_csv
from common.migrations import to_format_2_oil_test
from papers.dga.data.labels import resolve_class_name
from papers.dga.data.oil_test import OilTest
from papers.dga.standards.gases import FAULT_GASES, GASES

EXAMPLE_TRANSFORMER_COUNT = 8
EXAMPLE_INTERVAL_DAYS = 120
EXAMPLE_YEAR_COUNT = 3


class DGAHooks(AppHooks):
    """The web app's example data, correction keys and label export for oil tests."""

    tab_title = "Transformers"
    upload_hint = "Drop laboratory reports or tables of dissolved gases, as Excel or CSV files."
    supports_corrections = True

    def write_example(self, directory: Path) -> None:
        """Write a simulated fleet whose samples end today. The first three transformers develop a fault."""
        from papers.dga.data.simulate_fleet import CONDITIONS, simulate_fleet

        rng = np.random.default_rng(EXAMPLE_SEED)
        fleet = simulate_fleet(
            rng, CONDITIONS["held-out"], EXAMPLE_TRANSFORMER_COUNT, EXAMPLE_INTERVAL_DAYS, EXAMPLE_YEAR_COUNT
        )
        gases = np.concatenate([*fleet.faulty[:3], *fleet.normal[3:]])
        days_ago = (fleet.days.max() - fleet.days).ravel().tolist()
        columns = {
            "unit": [f"T{index + 1}" for index, days in enumerate(fleet.days) for _ in days],
            "date": [str(date.today() - timedelta(days)) for days in days_ago],
        }
        write_csv(directory / "fleet.csv", columns | dict(zip(GASES, gases.T.tolist(), strict=False)))

    def get_correction_key(self, raw: OilTest) -> tuple:
        return to_format_2_oil_test(raw)

    def read_with_labels(self, path: Path) -> Samples:
        samples = self.paper.read_unlabelled(path)
        labels = [
            None if is_missing(oil_test.label) else resolve_class_name(oil_test.label)
            for oil_test in samples.raw
        ]
        return replace(samples, targets=labels, groups=[""] * len(samples))

    def write_labeled(self, samples: Samples, directory: Path) -> list[str]:
        """Write the valid, labeled `samples` to a CSV file in `directory`.

        The file includes each sample's compartment and fluid, because `train` filters on them.
        """
        labeled = samples.select_samples(
            index
            for index, oil_test in enumerate(samples.raw)
            if samples.targets[index] and not oil_test.error
        )
        columns = {
            "unit": [oil_test.transformer_id for oil_test in labeled.raw],
            "compartment": [oil_test.compartment for oil_test in labeled.raw],
            "fluid": [oil_test.fluid for oil_test in labeled.raw],
        }
        for index, gas in enumerate(FAULT_GASES):
            columns[f"{gas} (ppm)"] = [
                "" if np.isnan(oil_test.gases[index]) else oil_test.gases[index] for oil_test in labeled.raw
            ]
        write_csv(directory / "samples.csv", {"id": labeled.ids, **columns, "label": labeled.targets})
        return [""]
