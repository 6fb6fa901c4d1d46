import tomllib
from pathlib import Path

REPOSITORY_DIRECTORY = Path(__file__).parents[1]


def test_predict_requirements_are_a_subset_of_project_dependencies():
    dependencies = tomllib.loads((REPOSITORY_DIRECTORY / "pyproject.toml").read_text())["project"][
        "dependencies"
    ]
    lines = (REPOSITORY_DIRECTORY / "requirements-predict.txt").read_text().splitlines()
    assert {line for line in lines if not line.startswith("#")} < set(dependencies)
    assert all(">=" in requirement or "==" in requirement for requirement in dependencies)
