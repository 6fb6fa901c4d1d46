"""The web app's hooks for dynamometer cards."""

from datetime import date
from pathlib import Path

from common.app.hooks import EXAMPLE_SEED, AppHooks
from common.data.samples import Samples
from papers.oilwell.data import simulate
from papers.oilwell.data.well_files import find_well_files
from papers.oilwell.data.write import write_cards

EXAMPLE_CONDITIONS = (
    "normal", "insufficient liquid", "normal", "travelling-valve leak", "bottom bump", "normal", "parted rod"
)  # fmt: skip


class OilWellHooks(AppHooks):
    tab_title = "Rod pumps"
    upload_hint = "Drop tables or images of dynamometer cards, and with them any wells.yaml or wells.xlsx."
    supports_corrections = True

    def write_example(self, directory: Path) -> None:
        """Write a week of cards from a few wells, most of which start out normal."""
        histories = [["normal"] * 4 + [condition] * 3 for condition in EXAMPLE_CONDITIONS]
        histories.append(["gas interference"] * 7)
        simulate.write_wells(directory, EXAMPLE_SEED, histories, date.today())

    def is_sidecar_file(self, path: Path) -> bool:
        return any(map(path.samefile, find_well_files(path.parent)))

    def write_labeled(self, samples: Samples, directory: Path) -> list[str]:
        write_cards(samples, directory)
        return [""]
