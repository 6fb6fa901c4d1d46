import json
from collections import Counter
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from common.data.dataset import open_data
from common.errors import UserError
from papers.weldpool.data.read import find_predecessors, read_labeled_frames
from papers.weldpool.paper import PAPER


def create_files(root, names):
    for name in names:
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).touch()
    return root


def write_tig_index(directory, entries):
    create_files(directory, entries)
    (directory / f"{directory.name}.json").write_text(json.dumps(entries), encoding="utf-8-sig")


def test_run_directory_name_is_shared_across_classes_and_splits(tmp_path):
    samples = read_labeled_frames(
        create_files(tmp_path, ["bad/monday/1.bmp", "test/good/monday/1.TIF", "a.png"])
    )
    assert (samples.targets, samples.groups) == (["bad", "good"], ["monday"] * 2)
    assert samples.notes == ("Left out 1 file outside the class directories.",)


@pytest.mark.parametrize(
    ("name_format", "run_count"),
    [
        ("w{run}_{frame:02}", 3),
        ("weld{run}_{frame:04}_cam1", 3),
        ("frame_{frame}_run{run}", 3),
        ("2024-05-01_10-15-0{run}.{frame}11", 1),
        ("{run}x{frame}y{frame}", 1),
    ],
)
def test_runs_are_inferred_from_unambiguous_file_names(tmp_path, name_format, run_count):
    names = [f"good/{name_format.format(run=run, frame=frame)}.png" for run in range(3) for frame in range(8)]
    assert (
        list(Counter(read_labeled_frames(create_files(tmp_path, names)).groups).values())
        == [24 // run_count] * run_count
    )


def test_read_rejects_frames_without_class_directories(tmp_path):
    with pytest.raises(UserError, match="subdirectory for each class"):
        read_labeled_frames(create_files(tmp_path, ["1.png"]))


def test_tig_reader_handles_aluminum_layout(tmp_path):
    for root in (tmp_path, tmp_path / "al5083"):
        write_tig_index(root / "train", {"170904-113012-Al 2mm-part1/frame_00228.png": 4})
        write_tig_index(root / "test", {"170904-113012-Al 2mm-part2/frame_00300.png": 5})
    samples = read_labeled_frames(tmp_path)
    assert samples.targets == ["lack of penetration", "misalignment"]
    assert samples.groups == ["170904-113012"] * 2


def test_tig_reader_reads_stainless_from_any_level_in_frame_order(tmp_path):
    write_tig_index(
        tmp_path / "ss304/valid",
        {"161215-110712-run12/image-0010.png": 5, "161215-110712-run12/image-0009.png": 4},
    )
    for root in (tmp_path, tmp_path / "ss304", tmp_path / "ss304/valid"):
        assert read_labeled_frames(root).targets == ["lack of shielding gas", "high travel speed"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "not valid JSON"),
        ("[]", "one object"),
        ('{"a/1.png": 6}', "class 6"),
        ('{"../1.png": 0}', "outside"),
    ],
)
def test_tig_reader_rejects_invalid_index(tmp_path, content, message):
    create_files(tmp_path, ["train/train.json"]).joinpath("train/train.json").write_text(content)
    with pytest.raises(UserError, match=message):
        read_labeled_frames(tmp_path)


@given(st.sets(st.integers(0, 30)), st.sampled_from(["{}", "f{:04}", "cam2_{}_raw"]))
def test_predecessor_is_previous_number_in_same_directory(numbers, name_format):
    paths = {number: Path("run", name_format.format(number) + ".png") for number in numbers}
    other_paths = [Path("other", name_format.format(number) + ".png") for number in range(0, 30, 2)]
    expected = {paths[number]: paths[number - 1] for number in numbers if number - 1 in numbers}
    all_paths = [*paths.values(), *other_paths]
    assert {
        all_paths[index]: all_paths[previous_index]
        for index, previous_index in find_predecessors(all_paths).items()
    } == expected


def test_tig304_has_expected_classes_and_disjoint_folds(real_dataset):
    real_dataset("weldpool/tig304")
    data = open_data(PAPER, "tig304").trainable(PAPER.config().preprocess)
    assert list(Counter(data.samples.targets).values()) == [30] * 6
    assert (len(set(data.groups)), len(set(data.digests))) == (37, 179)
    for split in data.create_folds(PAPER.config(), 3):
        assert len(set(data.targets[split.train])) == 6
        assert not set(data.groups[split.train]) & set(data.groups[split.test])
