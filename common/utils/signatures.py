"""Identifying the command that wrote a file, from the file's content."""

import csv
import json
import re
import zipfile
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from pathlib import Path
from typing import Any

# The name of the running command, such as "predict". HTML reports and videos store it in a generator tag.
CURRENT_COMMAND: ContextVar[str] = ContextVar("current_command", default="")

HEAD_BYTE_COUNT = 2**16
TAIL_BYTE_COUNT = 64
STUDY_COMMANDS = {"reproduce", "compare"}
HEADER_PATTERNS = {
    "predict": re.compile(r"id,(label,confidence|angle,throttle),status,note(,|$)"),
    "pump": re.compile(r"(card_id,)?position,load,position_unit,load_unit,card_type$"),
    "sweep": re.compile(r"rank,.*,standing,cpu_seconds$"),
    "monitor": re.compile(r"frame,time,state,confidence,status,width,length,area,unit,note,file(,|$)"),
}
MONITOR_FILE_NAMES = {"events.csv", "annotated.mp4", "latest.png"}


def get_generator_tag() -> str:
    """Return the text that marks an HTML report or a video as the running command's."""
    return f"fieldnets {CURRENT_COMMAND.get()}".strip()


def append_video_tag(path: Path) -> None:
    """Append the generator tag to an MP4 file as a `free` box, which players skip."""
    box = b"free" + get_generator_tag().encode()
    with path.open("ab") as file:
        file.write((4 + len(box)).to_bytes(4, "big") + box)


def identify_commands(path: Path) -> set[str]:
    """Return the commands whose output has the signature of `path`. The set is empty for any other file."""
    if path.name in MONITOR_FILE_NAMES and "monitor" in identify_commands(path.with_name("frames.csv")):
        return {"monitor"}
    identify = IDENTIFIERS.get(path.suffix.lower())
    try:
        return identify(path) if identify and path.is_file() else set()
    except (OSError, ValueError, KeyError, RecursionError, csv.Error, zipfile.BadZipFile):
        return set()


def _read_head(path: Path) -> str:
    with path.open("rb") as file:
        return file.read(HEAD_BYTE_COUNT).decode("utf-8-sig", errors="replace")


def _identify_header(column_names: Sequence[Any]) -> set[str]:
    header = ",".join(map(str, column_names))
    return {command for command, pattern in HEADER_PATTERNS.items() if pattern.match(header)}


def _identify_csv(path: Path) -> set[str]:
    first_line = _read_head(path).partition("\n")[0]
    return _identify_header(next(csv.reader([first_line]), []))


def _identify_workbook(path: Path) -> set[str]:
    from python_calamine import CalamineError, CalamineWorkbook

    with zipfile.ZipFile(path) as archive, archive.open("xl/workbook.xml") as index:
        if b'<sheet name="answers"' not in index.read(HEAD_BYTE_COUNT):
            return set()
    try:
        with path.open("rb") as file:
            sheet = CalamineWorkbook.from_filelike(file).get_sheet_by_index(0, load_merged_cells=False)
            return _identify_header(next(sheet.iter_rows(), []))
    except CalamineError:
        return set()


def _identify_json(path: Path) -> set[str]:
    head = _read_head(path)
    if head.startswith("["):
        first_record, _ = json.JSONDecoder().raw_decode(head[1:].lstrip())
        return _identify_header(list(first_record)) if isinstance(first_record, dict) else set()
    if path.name not in ("metrics.json", "results.json", "sweep.json"):
        return set()
    content = json.loads(path.read_bytes())
    keys = set(content) if isinstance(content, dict) else set()
    if keys >= {"format", "paper", "scale", "sets"}:
        return STUDY_COMMANDS
    if keys >= {"format", "paper", "recipe", "rows", "winner"}:
        return {"sweep"}
    if keys >= {"samples", "statuses"} and keys & {"interval", "intervals"}:
        return {"train"} if "training_seconds" in keys else {"evaluate"}
    return set()


def _identify_video(path: Path) -> set[str]:
    with path.open("rb") as file:
        file.seek(max(0, path.stat().st_size - TAIL_BYTE_COUNT))
        tag = re.search(rb"freefieldnets (\w+)\Z", file.read())
    return {tag[1].decode()} if tag else set()


def _identify_html(path: Path) -> set[str]:
    head = _read_head(path)
    if tag := re.search(r'<meta name="generator" content="fieldnets ?(\w*)">', head):
        return {tag[1]} - {""}
    return _identify_untagged_html(head)


def _identify_untagged_html(head: str) -> set[str]:
    """Identify an HTML report of format 1 or 2, which has no generator tag, by its CSP and its header."""
    header = re.search(r'<header>\s*<h1>(.*?)</h1>\s*<p class="soft">(.*?)</p>(.*?)</header>', head, re.S)
    if not header or "default-src 'none'; img-src data:; style-src 'unsafe-inline'" not in head:
        return set()
    title, subtitle, navigation = header.groups()
    if subtitle.startswith("Answers of a model trained on"):
        return {"predict"}
    if title == "Surface and pump cards":
        return {"pump"}
    if title.startswith("Sweep: "):
        return {"sweep"}
    if ">In short<" in navigation:
        return {"reproduce"} if ">The method<" in navigation else STUDY_COMMANDS
    if subtitle.startswith("A model ") and ". Tested on " in subtitle:
        return {"train"} if re.search(">(Training|Settings)<", navigation) else {"evaluate"}
    return set()


IDENTIFIERS: dict[str, Callable[[Path], set[str]]] = {
    ".csv": _identify_csv,
    ".html": _identify_html,
    ".json": _identify_json,
    ".mp4": _identify_video,
    ".xlsx": _identify_workbook,
}
