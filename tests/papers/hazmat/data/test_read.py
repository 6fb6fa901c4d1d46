import json
import shutil
import tarfile
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from common.data import archives
from common.data.dataset import open_data
from common.errors import UserError
from papers.hazmat.data.simulate import write_tub
from papers.hazmat.paper import PAPER


@pytest.fixture(scope="module")
def original_tub(tmp_path_factory):
    directory = tmp_path_factory.mktemp("tubs") / "tub"
    write_tub(directory, complex_scene=False, frame_count=30, seed=0)
    return directory


@pytest.fixture
def tub(original_tub, tmp_path):
    return shutil.copytree(original_tub, tmp_path / "tub")


def read_indices(path, **options):
    return [int(name.rpartition(" ")[2]) for name in PAPER.with_options(**options).read(path).ids]


def mark_deleted(tub, deleted):
    """Mark the record indices `deleted` in the manifest, and return its new text."""
    manifest = tub / "manifest.json"
    text = manifest.read_text().replace('"deleted_indexes": []', f'"deleted_indexes": {deleted}')
    manifest.write_text(text)
    return text


def test_read_gives_same_frames_for_all_formats(tub, tmp_path):
    expected = PAPER.read(tub)
    version_1_tub = tmp_path / "old"
    version_1_tub.mkdir()
    rows = ["Drive 3", "", "Image;Steering;Throttle"]
    for index, (image, (angle, throttle)) in enumerate(zip(expected.raw, expected.targets, strict=True)):
        shutil.copy(image, version_1_tub / f"{index}_cam-image_array_.jpg")
        values = {
            "cam/image_array": f"C:\\car\\{index}_cam-image_array_.jpg",
            "user/angle": angle,
            "user/throttle": throttle,
        }
        (version_1_tub / f"record_{index}.json").write_text(json.dumps(values))
        rows.append(f"tub/images/{image.name};" + f"{angle:.4f};{throttle:.4f}".replace(".", ","))
    (version_1_tub / "meta.json").touch()
    (tmp_path / "drive.csv").write_text("\n".join([*rows, "Total;-3,5;9,1"]))
    archive_paths = [
        shutil.make_archive(tmp_path / "packed", archive_format, tmp_path, "tub")
        for archive_format in ("zip", "gztar")
    ]
    for path in (version_1_tub, tmp_path / "drive.csv", *archive_paths):
        samples = open_data(PAPER, str(path)).samples
        assert samples.targets == expected.targets
        assert [file.read_bytes() for file in samples.raw] == [file.read_bytes() for file in expected.raw]
    (version_1_tub / "exclude.json").write_text("[3, 20]")
    (version_1_tub / "record_4.json").write_text('{"cam/ima')
    assert read_indices(version_1_tub, records="2-21") == [2, *range(5, 20), 21]


def test_read_combines_tubs_from_directory_or_list(tub, tmp_path):
    write_tub(tmp_path / "tub 2", True, 20, 1)
    shutil.make_archive(tmp_path / "tub", "zip", tub)  # This copy must not be counted twice.
    assert len(PAPER.read(tmp_path)) == len(open_data(PAPER, f"{tub},{tmp_path / 'tub 2'}").samples) == 50
    assert PAPER.read_unlabelled(tub).ids[:2] == ["0", "1"]
    assert PAPER.read_unlabelled(tmp_path).ids[-1] == f"{tmp_path / 'tub 2'}: 19"


@settings(max_examples=25)
@given(
    st.dictionaries(
        st.integers(0, 29),
        st.sampled_from(["deleted", "lost", "nul", "truncated", "image", "blank"]),
        max_size=12,
    )
)
def test_read_skips_only_damaged_records(original_tub, tmp_path_factory, damage):
    tub = shutil.copytree(original_tub, tmp_path_factory.mktemp("damaged") / "tub")
    lines = (tub / "catalog_0.catalog").read_text().splitlines(keepends=True)
    for index, kind in damage.items():
        lines[index] = {
            "lost": "",
            "nul": "\0" * 99 + "\n",
            "truncated": lines[index][:40] + "\n",
            "blank": "\n" + lines[index],
        }.get(kind, lines[index])
        if kind == "image":
            (tub / f"images/{index}_cam_image_array_.jpg").write_bytes(b"")
    (tub / "catalog_0.catalog").write_text("".join(lines))
    (tub / "catalog_1.catalog").touch()
    mark_deleted(tub, sorted(index for index, kind in damage.items() if kind == "deleted"))
    modification_times = {path: path.stat().st_mtime_ns for path in tub.rglob("*")}
    assert read_indices(tub) == [index for index in range(30) if damage.get(index, "blank") == "blank"]
    assert len(PAPER.read(tub).notes) == 1
    assert modification_times == {path: path.stat().st_mtime_ns for path in tub.rglob("*")}


def test_read_applies_deletions_from_truncated_manifest(tub):
    text = mark_deleted(tub, [3, 4, 21])
    (tub / "manifest.json").write_text(text[: text.rindex("21") + 1])
    assert set(range(30)) - set(read_indices(tub)) == {3, 4}
    assert "missing or truncated" in PAPER.read(tub).notes[0]


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ("image,angle,throttle\na.jpg,25,0.3", "scale both"),
        ("angle,throttle\n0,0.3", "no column for image"),
        ("image,angle,throttle\na.jpg,left,0.3", "'left' is not a number"),
        ("image,angle,throttle\na.jpg,0,0.3", "missing image: 1"),
        ("image,angle,throttle\na.jpg,0,5,0,3", "is a comma unquoted"),
    ],
)
def test_read_rejects_invalid_table(table, message, tmp_path):
    (tmp_path / "drive.csv").write_text(table)
    with pytest.raises(UserError, match=message):
        PAPER.read(tmp_path / "drive.csv")


def test_unpack_archive_rejects_unsafe_or_oversized_archive(tub, tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "out.zip", "w") as archive:
        archive.writestr("../out.txt", "")
    (tmp_path / "link").symlink_to(tmp_path)
    with tarfile.open(tmp_path / "link.tar", "w") as archive:
        archive.add(tmp_path / "link", "link")
    valid_archive = shutil.make_archive(tmp_path / "whole", "gztar", tub)
    (tmp_path / "cut.tgz").write_bytes((tmp_path / valid_archive).read_bytes()[:9000])
    assert not list(archives.unpack_archive(tmp_path / "link.tar").iterdir())
    for name, message in (("out.zip", "leads out"), ("cut.tgz", "cut off")):
        with pytest.raises(UserError, match=message):
            PAPER.read(tmp_path / name)
    monkeypatch.setattr(archives, "MAX_UNPACKED_BYTES", 9000)
    with pytest.raises(UserError, match="limit"):
        PAPER.read(tmp_path / valid_archive)


@settings(max_examples=10)
@given(st.integers(0, 999))
def test_splits_are_at_least_one_second_apart(seed):
    split = open_data(PAPER, "simulated").create_split(PAPER.config().changed({"seed": seed}))
    for first, second in (
        (split.train, split.test),
        (split.train, split.validation),
        (split.validation, split.test),
    ):
        assert np.abs(first[:, None] - second).min() > 20


@pytest.mark.parametrize(("name", "records"), [("damaged", 656), ("hall", 3983), ("garage", 5015)])
def test_read_counts_records_of_real_tubs(name, records, real_dataset):
    directory = real_dataset(f"hazmat/{name}")
    assert len(PAPER.read(directory)) == len(PAPER.read_unlabelled(directory)) == records


def test_columns_option_maps_tub_keys(tub):
    expected = PAPER.read(tub).targets
    for catalog in tub.glob("*.catalog"):
        catalog.write_text(catalog.read_text().replace("user/angle", "steering"))
    with pytest.raises(UserError, match=r"no column for angle; .*'steering'.*--columns angle=HEADER"):
        PAPER.read(tub)
    assert PAPER.with_options(columns="angle=steering").read(tub).targets == expected
    with pytest.raises(UserError, match=r"no such header.*'steering'"):
        PAPER.with_options(columns="angle=wheel").read(tub)


def test_columns_option_reads_table_without_header(tub):
    expected = PAPER.read(tub)
    rows = (
        f"{image},0,{angle},{throttle},30"
        for image, (angle, throttle) in zip(expected.raw, expected.targets, strict=True)
    )
    (tub / "log.csv").write_text("\n".join(rows))
    samples = PAPER.with_options(columns="image=1,angle=3,throttle=4").read(tub / "log.csv")
    assert (samples.raw, samples.targets) == (expected.raw, expected.targets)


def test_columns_option_is_rejected_for_builtin_dataset():
    with pytest.raises(UserError, match="--columns would have no effect"):
        open_data(PAPER.with_options(columns="angle=steering"), "simulated")


def edit_records(tub, changes):
    """Update the records of `tub` with `changes`, which maps a record index to new values."""
    catalog = tub / "catalog_0.catalog"
    records = map(json.loads, catalog.read_text().splitlines())
    catalog.write_text(
        "".join(json.dumps(record | changes.get(record["_index"], {})) + "\n" for record in records)
    )
    return tub


def test_read_excludes_commands_of_autopilot_records(tub):
    pilot_commands = {"pilot/angle": 0.5, "pilot/throttle": 0.2}
    edit_records(
        tub,
        {
            3: {"user/mode": "local", **pilot_commands},
            4: {"user/mode": "local_angle"},
            5: {"user/mode": None},
        },
    )
    assert set(range(30)) - set(read_indices(tub)) == {3, 4}
    assert "record made under the autopilot: 2" in PAPER.read(tub).notes[0]
    assert np.flatnonzero(np.isnan(PAPER.read_unlabelled(tub).targets).any(1)).tolist() == [3, 4]
    imitating_paper = PAPER.with_options(columns="angle=pilot/angle,throttle=pilot/throttle")
    assert imitating_paper.read(tub).targets == [(0.5, 0.2)]
    rows = (
        f"{index}_cam_image_array_.jpg,0,0.3,{mode}"
        for index, mode in enumerate(["user", "Auto", "", "sport"])
    )
    (tub / "log.csv").write_text("\n".join(["image,angle,throttle,Mode", *rows]))
    assert read_indices(tub / "log.csv") == [1, 3, 4]


@given(st.lists(st.tuples(st.integers(0, 29), st.integers(0, 9)), min_size=1, max_size=4))
def test_records_option_accepts_multiple_ranges(original_tub, ranges):
    text = ", ".join(
        f"{first}-{first + extra_count}" if extra_count else str(first) for first, extra_count in ranges
    )
    expected = {
        index for first, extra_count in ranges for index in range(first, min(30, first + extra_count + 1))
    }
    assert read_indices(original_tub, records=text) == sorted(expected)


def test_throttle_option_filters_records(tub):
    edit_records(
        tub, {index: {"user/throttle": throttle} for index, throttle in enumerate([-0.5, 0, 0.1, 0.9])}
    )
    expected = {"0.1..": [2, 3], "0.1-": [2, 3], "-1..0": [0, 1], "..0.5": [0, 1, 2], "-.5-0.1": [0, 1, 2]}
    assert {text: read_indices(tub, throttle=text, records="-3") for text in expected} == expected
    assert "record outside --throttle: 2" in PAPER.with_options(throttle="0.1..").read(tub).notes[0]


@pytest.mark.parametrize(
    ("option", "text"),
    [("records", text) for text in ("9-3", "1-5,,7", "3 5", "a-b")]
    + [("throttle", text) for text in ("0.1", "-0.5", "0.6..0.1", "..", "0,1..")],
)
def test_range_options_reject_malformed_value(original_tub, option, text):
    with pytest.raises(UserError, match=f"--{option} .*such as"):
        read_indices(original_tub, **{option: text})


def test_throttle_option_is_rejected_for_plain_images(original_tub):
    with pytest.raises(UserError, match="--throttle would have no effect"):
        PAPER.with_options(throttle="0.1..").read_unlabelled(original_tub / "images").check_options()


def test_unlisted_catalog_is_reported_and_overrides_no_record(tub):
    expected = PAPER.read(tub)
    catalog = tub / "catalog_0.catalog"
    lines = catalog.read_text().splitlines(keepends=True)
    stale = json.dumps(json.loads(lines[0]) | {"user/angle": 0.987}) + "\n"
    catalog.write_text("".join(lines[:20]))
    (tub / "catalog_1.catalog").write_text("".join([stale, *lines[20:]]))
    samples = PAPER.read(tub)
    assert (samples.targets, expected.notes) == (expected.targets, ())
    assert "also read catalog_1.catalog, which its manifest does not list" in samples.notes[0]
    catalog.unlink()
    assert "lacks catalog_0.catalog" in PAPER.read(tub).notes[0]
