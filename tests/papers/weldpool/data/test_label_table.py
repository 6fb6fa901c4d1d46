import math
from collections import Counter
from datetime import time, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st
from xlsxwriter import Workbook

from common.data.dataset import open_data
from common.errors import UserError
from papers.weldpool.data.label_table import read_label_table
from papers.weldpool.data.simulate import NORMAL
from papers.weldpool.paper import PAPER
from tests.papers.weldpool.conftest import simulate_frames, write_video

HEADER = "video,start,end,label\n"


@pytest.fixture(scope="module")
def data_directory(tmp_path_factory):
    """Each video lasts 0.4 s. The first two frames of `a` show no pool."""
    data_directory = tmp_path_factory.mktemp("labeled")
    frames = simulate_frames((NORMAL, 40))
    write_video(data_directory / "monday/a.avi", [frames[0] * 0] * 2 + frames[:18])
    write_video(data_directory / "b.avi", frames[20:])
    for name in ("monday/duplicate.mp4", "friday/duplicate.mp4"):
        (data_directory / name).parent.mkdir(exist_ok=True)
        (data_directory / name).write_text("no video")
    return data_directory


def write_table(data_directory, text):
    (data_directory / "labels.csv").write_text(text, encoding="utf-8")
    return data_directory / "labels.csv"


def read_intervals(path, columns=""):
    segments_by_video = read_label_table(path, columns).segments
    return [(segment.start, segment.end) for segments in segments_by_video.values() for segment in segments]


def test_label_table_labels_frames_by_time_and_groups_by_video(data_directory):
    rows = "monday\\a.avi,0,0.1,good\nA,0:00.2,0:00.3,hole\nb.avi,,,Good\nb.avi,0.1,0.2,good\n"
    samples = open_data(PAPER, str(write_table(data_directory, HEADER + rows))).samples
    assert Counter(samples.groups) == {"b.avi": 20, "monday/a.avi": 8}
    labels_by_number = {
        raw.number: label for raw, label in zip(samples.raw[20:], samples.targets[20:], strict=True)
    }
    assert labels_by_number == dict.fromkeys(range(2, 5), "Good") | dict.fromkeys(range(10, 15), "hole")
    assert samples.notes == ("Left out 10 frames that no row labels.", "Left out 2 frames without a pool.")


def test_label_table_skips_unreadable_video(data_directory):
    path = write_table(data_directory, HEADER + "friday/duplicate.mp4,0,9,good\nb.avi,0,1,good\n")
    assert len(open_data(PAPER, str(path)).drop_unreadable(PAPER.config().preprocess).samples) == 20


@pytest.mark.parametrize(
    "text",
    [
        HEADER + "b.avi,65.5,90,x",
        HEADER + "b.avi,1:05.5,0:01:30,x",
        HEADER + "b.avi,65500 ms,1.5 min,x",
        "Shift 2\n\nLabel;File name;Start [s];End [s];Remark\nx;b;65,5;90;ok",
        "video,start_ms,end_time (min),class\nb.avi,65500,1.5,x",
        "video,start (mm:ss),end (mm:ss),label\nb.avi,01:05.5,01:30,x",
        "video,recorded,start,end,label\nb.avi,23:59,00:00:05.5,12:00:30 AM,x",
        "video,video start,start,end,label\nb.avi,2025-03-01 14:00:10,14:01:15.5,90,x",
    ],
)
def test_label_table_parses_time_formats(data_directory, text):
    assert read_intervals(write_table(data_directory, text)) == [(65.5, 90)]


def test_label_table_reads_workbook_with_column_overrides(data_directory):
    path = data_directory / "labels.xlsx"
    with Workbook(path) as workbook:
        sheet = workbook.add_worksheet()
        sheet.write_row(0, 0, ["Film", "von", "bis (ms)", "label"])
        for row, (start, time_format) in enumerate(
            [(time(0, 1, 5), "h:mm:ss"), (timedelta(seconds=7), "[mm]:ss")], 1
        ):
            sheet.write_row(row, 0, ["b.avi", "", 90_000 if row == 1 else "", "x"])
            sheet.write_datetime(row, 1, start, workbook.add_format({"num_format": time_format}))
    assert read_intervals(path, "video=Film,start=2,end=bis") == [(65, 90), (7, math.inf)]


@given(st.integers(0, 10**7))
def test_label_table_converts_clock_time_to_seconds(data_directory, milliseconds):
    minutes, seconds = divmod(milliseconds / 1000, 60)
    time_formats = (
        f"{minutes:.0f}:{seconds:06.3f}",
        f"{minutes // 60:.0f}:{minutes % 60:02.0f}:{seconds:06.3f}",
    )
    intervals = read_intervals(
        write_table(
            data_directory, HEADER + "".join(f"b.avi,{time_format},,x\n" for time_format in time_formats)
        )
    )
    assert [start for start, _ in intervals] == pytest.approx([milliseconds / 1000] * 2)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (HEADER, "no rows"),
        ("video,start,label\nb.avi,0,x", "no column for end"),
        ("video,start frame,end frame,label\nb.avi,0,9,x", "no column for start, end"),
        ("video,Video,start,end,label\nb.avi,b.avi,0,1,x", "two columns for video"),
        (HEADER + "c.avi,0,1,x", "there is no video c.avi"),
        (HEADER + "duplicate.mp4,0,1,x", "2 videos are called duplicate.mp4"),
        (HEADER + "labels.csv,0,1,x", "is not a video"),
        (HEADER + "b.avi,0,1,", "it has no label"),
        (HEADER + "b.avi,0,1,5,x", "more cells than the header"),
        (HEADER + "b.avi,0.3,0.1,x", "end after it starts"),
        (HEADER + "b.avi,soon,1,x", "'soon' is not a number"),
        (HEADER + "b.avi,0,0:00:00:12,x", "not a clock time"),
        (HEADER + "b.avi,0,0.2,x\nb.avi,0.1,0.3,y", "overlaps a segment of x"),
        (HEADER + "b.avi,0,300,x", "beyond the video, whose last frame is at 0.38 s"),
        (HEADER + "b.avi,14:03:10,,x", "beyond the video"),
        (HEADER + "b.avi,2:03:10 PM,,x", "needs a column `recorded`"),
        (HEADER + "b.avi,0.001,0.002,x", "the segment contains no frame"),
    ],
)
def test_label_table_error_names_cause(data_directory, text, message):
    with pytest.raises(UserError, match=message):
        PAPER.read(write_table(data_directory, text))


@pytest.mark.parametrize("reader", ["read", "read_unlabelled"])
def test_columns_option_requires_label_table(data_directory, reader):
    with pytest.raises(UserError, match="no effect"):
        getattr(PAPER.with_options(columns="video=1"), reader)(data_directory)
