"""Helpers that extract the code listings from the manual."""

import re
from pathlib import Path

DOCS_DIRECTORY = Path(__file__).parents[1] / "docs"
COMMANDS = "train", "evaluate", "predict", "reproduce", "sweep"


def read_python_examples(page, docs_directory=DOCS_DIRECTORY):
    """Return the Python code blocks of `page`."""
    return re.findall(r"```python\n(.*?)```", (docs_directory / page).read_text(), re.DOTALL)


def write_toy_paper(directory, docs_directory=DOCS_DIRECTORY):
    """Write the files that `adding-a-paper.md` lists to `directory`."""
    guide = (docs_directory / "adding-a-paper.md").read_text()
    for relative_path, code in re.findall(r"^`(\S+)`\n\n```\w+\n(.*?)```", guide, re.DOTALL | re.MULTILINE):
        for command in COMMANDS:
            path = directory / relative_path.replace("COMMAND", command)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(code.replace("COMMAND", command))
