import os
import re
import subprocess
import sys
from pathlib import Path

from tests.manual import DOCS_DIRECTORY

README = (DOCS_DIRECTORY.parent / "README.md").read_text(encoding="utf-8")


def test_readme_examples_run_as_written(real_dataset, tmp_path, monkeypatch):
    real_dataset("dga/literature")
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setenv("PYTHONPATH", str(DOCS_DIRECTORY.parent), prepend=os.pathsep)
    examples = dict(re.findall(r"```(bash|python)\n(.*?)```", README, re.DOTALL))

    subprocess.run(["bash", "-ec", examples["bash"]], cwd=tmp_path, check=True)
    output = subprocess.check_output([sys.executable, "-c", examples["python"]], cwd=tmp_path, text=True)

    assert f"# {output.strip()}," in examples["python"]
