from tests.conftest import TOY_PROJECT_DIRECTORY
from tests.manual import write_toy_paper


def read_source_files(directory):
    """Return the text of each Python and YAML file under `directory`, by relative path."""
    paths = [*directory.rglob("*.py"), *directory.rglob("*.yaml")]
    return {path.relative_to(directory): path.read_text() for path in paths}


def test_toy_fixture_equals_documented_listings(tmp_path):
    write_toy_paper(tmp_path)
    message = "tests/fixtures/toy differs from the listings in docs/adding-a-paper.md"
    assert read_source_files(TOY_PROJECT_DIRECTORY) == read_source_files(tmp_path), message
