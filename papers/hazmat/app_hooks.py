"""The web app's hooks for Donkey Car tubs."""

import math
from dataclasses import replace
from itertools import groupby
from pathlib import Path

from common.app.hooks import EXAMPLE_SEED, AppHooks, Recording, get_relative_path
from common.data.samples import Samples
from common.inference.writers import write_csv
from common.utils.io import find_unused_path, sanitize_file_name
from papers.hazmat.data.read import get_tub_name
from papers.hazmat.data.simulate import write_tub

EXAMPLE_FRAME_COUNT = 400


class HazmatHooks(AppHooks):
    tab_title = "Inspection car"
    upload_hint = "Drop a Donkey Car tub, or single frames."
    supports_corrections = True
    time_unit = "record"

    def write_example(self, directory: Path) -> None:
        write_tub(directory / "tub", complex_scene=False, frame_count=EXAMPLE_FRAME_COUNT, seed=EXAMPLE_SEED)

    def read_with_labels(self, path: Path) -> Samples:
        """Read the frames at `path`. A frame without recorded commands gets the target None."""
        samples = self.paper.read_unlabelled(path)
        targets = [commands if math.isfinite(sum(commands)) else None for commands in samples.targets]
        return replace(samples, targets=targets, groups=samples.groups or [""] * len(samples))

    def list_recordings(self, samples: Samples) -> list[Recording]:
        """Return one recording for each tub, whose timestamps are the record indices."""
        indices_by_tub = groupby(range(len(samples)), lambda i: get_tub_name(samples.groups[i]))
        tubs = [(name, list(indices)) for name, indices in indices_by_tub if name]
        return [
            Recording(name, indices, [int(samples.ids[i].rpartition(": ")[2]) for i in indices])
            for name, indices in tubs
        ]

    def write_labeled(self, samples: Samples, directory: Path) -> list[str]:
        """Write a CSV file of image, angle and throttle for each tub that has labeled frames."""
        for tub in self.list_recordings(samples):
            if labeled := samples.select_samples(i for i in tub.indices if samples.targets[i]):
                angles, throttles = map(list, zip(*labeled.targets, strict=True))
                columns = {"image": [get_relative_path(directory, image) for image in labeled.raw]}
                table_path = find_unused_path(directory / sanitize_file_name(Path(tub.name).stem), ".csv")
                write_csv(table_path, columns | {"angle": angles, "throttle": throttles})
        return [""]
