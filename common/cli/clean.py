"""`python -m common.cli.clean`"""

import argparse
import sys
from collections.abc import Sequence

from common.cli.parser import entry_point
from common.data.cache_store import evict_entries, get_cache_directory


@entry_point
def main(arguments: Sequence[str] | None = None) -> int:
    description = "Empty the cache, except for entries in use. Built-in datasets and runs are not deleted."
    argparse.ArgumentParser("python -m common.cli.clean", description=description).parse_args(arguments)
    freed_bytes, pinned_count = evict_entries(0)
    print(f"Freed {freed_bytes / 2**20:,.1f} MB in {get_cache_directory()}")
    if pinned_count:
        print(f"Entries still in use by a running command: {pinned_count}")
    return 0


if __name__ == "__main__":
    sys.exit(main())
