import contextvars
import re
import shutil
import tempfile
from pathlib import Path

import cv2
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.data.directories import find_files
from common.data.outputs import check_replaceable, replace_output
from common.data.video import open_video_writer
from common.errors import UserError
from common.inference.writers import WRITERS
from common.reporting.html import Section, write_html_report
from common.utils.signatures import CURRENT_COMMAND, identify_commands

ACTIONS = ("predict", "pump", "user_writes", "user_corrects", "user_moves_directory")


def build_columns(command, text):
    if command == "predict":
        return {"id": ["1"], "label": [text], "confidence": [0.5], "status": ["ok"], "note": [""]}
    return {
        "position": [0],
        "load": [text],
        "position_unit": ["m"],
        "load_unit": ["N"],
        "card_type": ["pump"],
    }


def write_table(command, path, text="normal"):
    with replace_output(command, path):
        WRITERS[path.suffix](path, build_columns(command, text))


def run_as_command(command, function, *arguments):
    context = contextvars.copy_context()
    context.run(CURRENT_COMMAND.set, command)
    context.run(function, *arguments)


@given(st.sampled_from(sorted(WRITERS)), st.lists(st.sampled_from(ACTIONS), min_size=2, max_size=8))
def test_replace_output_never_loses_user_data(suffix, actions):
    with tempfile.TemporaryDirectory() as root:
        path = Path(root, "start", f"table{suffix}")
        path.parent.mkdir()
        owner = None
        for step, action in enumerate(actions):
            previous_content = path.read_bytes() if path.exists() else None
            if action == "user_moves_directory":
                path = path.parent.rename(Path(root, str(step))) / path.name
            elif action == "user_writes":
                WRITERS[suffix](path, {"id": [step], "label": ["mine"], "status": ["ok"], "note": [""]})
                owner = "user"
            elif action == "user_corrects":
                WRITERS[suffix](path, build_columns("predict", f"corrected {step}"))
                owner = "corrector"
            elif owner in (None, action):
                write_table(action, path, f"output {step}")
                assert path.read_bytes() != previous_content
                owner = action
            else:
                try:
                    write_table(action, path, f"output {step}")
                except UserError:
                    assert path.read_bytes() == previous_content
                else:
                    assert (owner, action) == ("corrector", "predict")
                    assert previous_content in map(Path.read_bytes, path.parent.glob("table-backup*"))
                    owner = action


@pytest.mark.parametrize("suffix", WRITERS)
def test_replace_output_overwrites_only_unedited_table(tmp_path, suffix):
    path = tmp_path / f"out{suffix}"
    write_table("predict", path, "first")
    write_table("predict", path, "second")
    assert list(tmp_path.iterdir()) == [path]
    WRITERS[suffix](path, build_columns("predict", "corrected"))
    with pytest.raises(UserError, match="was edited after `predict` wrote it"):
        check_replaceable("predict", path)


@pytest.mark.parametrize("suffix", WRITERS)
def test_find_files_skips_outputs_unless_named_or_edited(tmp_path, suffix, capsys):
    path = tmp_path / f"out{suffix}"
    pump_card_path = tmp_path / f"card{suffix}"
    WRITERS[suffix](pump_card_path, build_columns("pump", "the user's own"))
    write_table("predict", path)
    write_table("pump", tmp_path / f"pump{suffix}")
    shutil.copy(path, tmp_path / f"copy{suffix}")
    assert find_files(tmp_path, WRITERS, "tables") == [pump_card_path]
    assert f"Skipped {path}" in capsys.readouterr().err
    assert find_files(path, WRITERS, "tables") == [path]
    WRITERS[suffix](path, build_columns("predict", "corrected"))
    assert find_files(tmp_path, WRITERS, "tables") == [pump_card_path, path]


@given(st.sampled_from([".csv", ".json", ".xlsx", ".html", ".mp4"]), st.binary(max_size=80))
def test_check_replaceable_rejects_arbitrary_content(suffix, content):
    with tempfile.TemporaryDirectory() as root:
        path = Path(root, f"file{suffix}")
        path.write_bytes(content)
        with pytest.raises(UserError, match="did not write"):
            check_replaceable("predict", path)


@pytest.mark.parametrize(
    ("command", "title", "subtitle", "section_title"),
    [
        ("predict", "Paper", "Answers of a model trained on simulated data.", "Answers"),
        ("pump", "Surface and pump cards", "", "1"),
        ("evaluate", "Paper", "A model trained on a. Tested on b.", "Test scores"),
        ("train", "Paper", "A model trained on a. Tested on a.", "Settings"),
        ("sweep", "Sweep: Paper", "", "Ranking"),
        ("reproduce", "Paper", "A citation", "In short"),
    ],
)
def test_identify_commands_recognizes_tagged_and_untagged_html(
    tmp_path, command, title, subtitle, section_title
):
    path = tmp_path / "report.html"
    sections = [Section(section_title), Section("The method"), Section("Examples")]
    run_as_command(command, write_html_report, path, title, subtitle, sections)
    assert identify_commands(path) == {command}
    untagged_html, tag_count = re.subn(r'<meta name="generator".*\n', "", path.read_text())
    assert tag_count == 1
    path.write_text(untagged_html)
    assert identify_commands(path) == {command}


def test_tagged_video_still_plays_and_is_not_listed(tmp_path):
    def write_video(path):
        with open_video_writer(path, 10, (32, 32)) as add_frame:
            add_frame(np.zeros((32, 32, 3), np.uint8))

    write_video(tmp_path / "input.mp4")
    run_as_command("predict", write_video, tmp_path / "output.mp4")
    check_replaceable("predict", tmp_path / "output.mp4")
    has_frame, _ = cv2.VideoCapture(str(tmp_path / "output.mp4")).read()
    assert has_frame
    assert find_files(tmp_path, {".mp4"}, "videos") == [tmp_path / "input.mp4"]
