import numpy as np
import pytest

from common.data.dataset import open_data
from common.data.sources import resolve_sources
from common.errors import UserError
from papers.dga.paper import PAPER as DGA
from papers.oilwell.paper import PAPER as OILWELL


def write_table(path, header, rows):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("\n".join([header, *(",".join(map(str, row)) for row in rows)]))
    return str(path)


def write_gases(path, rows):
    return write_table(path, "unit,H2,CH4,C2H6,C2H4,C2H2,fault", rows)


def write_cards(path, loads, well=""):
    """Write one closed-loop card for each mean load in `loads`. Its shape depends on that load."""
    angles = np.linspace(0, 2 * np.pi, 60, endpoint=False)
    rows = [
        (
            number,
            well,
            "normal",
            f"{1.5 - 1.5 * np.cos(angle):.4f}",
            f"{load + 9 * np.sin(angle) + load_offset:.4f}",
        )
        for number, load in enumerate(loads, 1)
        for angle, load_offset in zip(angles, load / 40 * np.sin(2 * angles), strict=True)
    ]
    return write_table(path, "card_id,well,label,position (m),load (kN)", rows)


@pytest.mark.parametrize("seed", range(3))
def test_near_duplicate_gas_samples_are_grouped_across_sources(seed, tmp_path):
    gases = np.random.default_rng(seed).integers(100, 9000, (40, 5))
    first, second = (
        [("", *row, ("PD", "D1")[index % 2]) for index, row in enumerate(table)]
        for table in (gases, gases + 1)
    )
    files = write_gases(tmp_path / "a.csv", first), write_gases(tmp_path / "b.csv", second)
    data = open_data(DGA, ",".join(files))
    combined_data = open_data(DGA, write_gases(tmp_path / "c.csv", first + second))
    assert data.groups.tolist() == [*range(40), *range(40)]
    assert data.samples.groups == combined_data.samples.groups
    split = data.create_split(DGA.config().changed({"seed": seed, "split.grouped": True}))
    assert not set(split.train % 40) & set(split.test % 40)


def test_transformer_is_one_group_across_sources_and_spellings(tmp_path):
    first = write_gases(tmp_path / "a.csv", [("TR 1", 900, 9, 1, 1, 0, "PD"), ("TR 2", 5, 5, 5, 5, 0, "N")])
    second = write_gases(tmp_path / "b.csv", [("tr1", 70, 90, 30, 200, 0, "T3")])
    assert open_data(DGA, [first, second]).groups.tolist() == [0, 1, 0]


@pytest.mark.parametrize("well", ["", "north 7"])
def test_near_duplicate_cards_are_grouped_across_sources(well, tmp_path):
    first = write_cards(tmp_path / "a.csv", [40, 60, 80])
    second = write_cards(tmp_path / "b.csv", [40.2, 100], well)
    data = open_data(OILWELL.with_options(units="m,kN"), [first, second])
    assert data.groups.tolist() == [0, 1, 2, 0, 0 if well else 3]


def test_test_directory_excludes_equal_ids_of_other_source(tmp_path):
    write_cards(tmp_path / "presplit/test/cards.csv", [40, 60])
    sources = [str(tmp_path / "presplit"), write_cards(tmp_path / "rest.csv", [80, 100, 120])]
    assert open_data(OILWELL, sources).create_split(OILWELL.config()).test.tolist() == [0, 1]


def test_sources_may_contain_commas(tmp_path, monkeypatch):
    working_directory = tmp_path / "Smith, J"
    (tmp_path / "Smith").mkdir()
    paths = [
        write_gases(working_directory / name, [("", 900, 9, 1, 1, 0, "PD")]) for name in ("a.csv", "b,c.csv")
    ]
    monkeypatch.chdir(working_directory)
    data = open_data(DGA, "a.csv, b,c.csv,./a.csv")
    assert (data.sources, data.name) == (paths, "a.csv+b,c.csv")
    monkeypatch.chdir(tmp_path)
    for recorded_sources in (data.sources, ",".join(paths)):
        assert open_data(DGA, recorded_sources).fingerprint == data.fingerprint
    assert resolve_sources(DGA.datasets, f"simulated,{paths[1]},fleet") == ["simulated", paths[1], "fleet"]


@pytest.mark.parametrize(
    ("specification", "expected_name"),
    [("no,such.csv", "no,such.csv"), ("fleet,missing", "missing"), ("~$x.csv", r"~\$x.csv")],
)
def test_missing_source_is_reported_before_reading(specification, expected_name):
    with pytest.raises(UserError, match=f"/{expected_name}: no such file"):
        open_data(DGA, specification)
