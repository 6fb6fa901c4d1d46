import pytest

from papers.dga.paper import PAPER


@pytest.fixture
def read_files(tmp_path):
    """Return a function that writes a CSV file for each list of lines, and reads them as one batch."""

    def read_samples(*files, encoding="utf-8", **options):
        paper = PAPER.with_options(**options)
        paths = [tmp_path / f"file{index}.csv" for index in range(len(files))]
        for path, lines in zip(paths, files, strict=True):
            path.write_text("\n".join(lines), encoding=encoding)
        return paper.concatenate_samples([paper.read_unlabelled(path) for path in paths])

    return read_samples
