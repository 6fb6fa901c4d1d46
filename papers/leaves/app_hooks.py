"""The web app's hooks for leaf photos."""

from pathlib import Path

from common.app.hooks import AppHooks, copy_to_class_directory
from common.data.samples import Samples


class LeavesHooks(AppHooks):
    tab_title = "Leaves"
    upload_hint = "Drop photos of one leaf each. With a directory for each species, they are labeled too."
    supports_corrections = True

    def write_labeled(self, samples: Samples, directory: Path) -> list[str]:
        for sample_id, photo, species in zip(samples.ids, samples.raw, samples.targets, strict=True):
            if species:
                split_directory = directory / "test" if sample_id in samples.test_ids else directory
                copy_to_class_directory(photo, split_directory, species)
        return [""]
