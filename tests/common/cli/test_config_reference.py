from common.cli.config_reference import render_config_reference
from common.paper import list_installed_papers
from tests.manual import DOCS_DIRECTORY


def test_config_reference_matches_config_classes():
    paper_names = [name for name in list_installed_papers() if name != "toy"]
    expected = (DOCS_DIRECTORY / "config-keys.md").read_text(encoding="utf-8")
    assert render_config_reference(paper_names) == expected, "run `make docs`"
