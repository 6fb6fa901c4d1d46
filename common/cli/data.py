"""`make data`: download and verify the built-in datasets of the papers given as `package.module:PAPER`."""

import pkgutil
import sys
from collections.abc import Sequence

from common.cli.parser import entry_point
from common.data.download import fetch_dataset
from common.data.registry import get_dataset_directory


@entry_point
def main(references: Sequence[str]) -> int:
    for paper in map(pkgutil.resolve_name, references):
        for name, download in paper.datasets.items():
            directory = fetch_dataset(download, get_dataset_directory(paper.name, name))
            print(f"{paper.name}/{name}: verified in {directory}")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
