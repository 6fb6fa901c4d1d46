import json

import pytest

from common.cli import overview
from common.reporting.claims import OURS, RESULTS_FORMAT

HEADLINE = {
    "figure": "test accuracy",
    "paper": "90.0%",
    "ours": "78.3% (75.5 to 80.8) on random folds (five of them)",
    "baseline": "21.8% (constant)",
    "new_groups": "66.3% (60.5 to 71.7) on unseen blocks",
    "new_groups_baseline": "20.0% (constant)",
    "sentences": "",
}
CLAIM = {
    "claim": "It beats extra trees",
    "paper": OURS,
    "ours": "83.1% (80.2 to 85.7) against 84.1% (81.4 to 86.4)",
    "difference": "-0.9 points (-2.9 to +1.0)",
    "verdict": "undecided",
}


def write_results(path, format_version=RESULTS_FORMAT, **study_run):
    study_run |= {"description": "literature: 843 samples", "indicative": False, "rows": {}}
    path.parent.mkdir(parents=True)
    path.write_text(
        json.dumps({"format": format_version, "scale": "full", "sets": {"literature": study_run}})
    )


def test_overview_replaces_only_marked_tables(tmp_path):
    write_results(tmp_path / "dga/reproduce/results.json", headline=HEADLINE, claims=[])
    write_results(tmp_path / "dga/compare/results.json", claims=[CLAIM])
    document = tmp_path / "README.md"
    marked_table = f"{overview.TABLE_MARKER}\n\n| stale |\n| --- |\n"
    document.write_text(f"First\n\n{marked_table}\nSecond\n\n{marked_table}\n| unmarked |\n")

    assert overview.main([str(tmp_path), "--into", str(document)]) == 0

    lines = document.read_text().splitlines()
    assert {"First", "Second", "| unmarked |"} <= set(lines)
    assert "| stale |" not in lines
    assert (
        "| dga | test accuracy | on random folds (five of them) | 90.0% | 78.3% (75.5 to 80.8) "
        "| 21.8% (constant) | full |"
    ) in lines
    assert "|  |  | on unseen blocks |  | 66.3% (60.5 to 71.7) | 20.0% (constant) |  |" in lines
    assert (
        "| dga | It beats extra trees | 83.1% (80.2 to 85.7) | 84.1% (81.4 to 86.4) "
        "| -0.9 points (-2.9 to +1.0) | undecided |"
    ) in lines


@pytest.mark.parametrize(("format_version", "is_listed"), [(1, True), (RESULTS_FORMAT, False)])
def test_overview_takes_baselines_from_reproduce_only_in_format_1(
    format_version, is_listed, tmp_path, capsys
):
    write_results(tmp_path / "dga/reproduce/results.json", format_version, claims=[CLAIM])
    assert overview.main([str(tmp_path), "--markdown"]) == 0
    assert ("## The recipe best and its baselines" in capsys.readouterr().out) == is_listed


def test_overview_shows_leaderboard_with_its_notes(tmp_path, capsys):
    table = {"header": ["Rank", "Model"], "rows": [["1", "Extra trees"], ["2", "Recipe best"]]}
    leaderboard = {"table": table, "notes": ["The folds are frozen."]}
    write_results(tmp_path / "dga/compare/results.json", claims=[CLAIM], leaderboard=leaderboard)
    assert overview.main([str(tmp_path), "--markdown"]) == 0
    _, _, section = capsys.readouterr().out.partition("## Leaderboards")
    assert "| 1 | Extra trees |\n| 2 | Recipe best |\n\nThe folds are frozen." in section
