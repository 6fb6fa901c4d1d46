"""Cards from files and directories, with their units, their times and their wells."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from common.data import images
from common.data.directories import find_files, is_in_test_directory, list_parent_names
from common.data.samples import Samples
from common.data.tables.equipment_id import EquipmentId
from common.data.tables.overrides import ColumnOverrides
from common.data.tables.read_report import ReadEntry
from common.data.tables.sources import TABLE_SUFFIXES, WORKBOOK_SUFFIXES, InMemoryTable, TableSource
from common.errors import UnreadableError, UserError
from common.utils.text import format_count
from papers.oilwell.data.cards import EMPTY_SIGNAL, Card, CleanedSignals, clean_cards
from papers.oilwell.data.formats import is_image, is_table, read_card_file
from papers.oilwell.data.raw_card import RawCard
from papers.oilwell.data.schema import CARD_COLUMN_NAMES
from papers.oilwell.data.units import KILONEWTONS_PER_UNIT, METERS_PER_UNIT, Units, describe_unknown_unit
from papers.oilwell.data.well_files import (
    DEFAULT_WELL_FILE_NAMES,
    WellFile,
    find_well_files,
    has_well_sheet,
    is_spreadsheet,
    read_wells,
)
from papers.oilwell.data.well_ids import resolve_well_names
from papers.oilwell.data.well_sheets import WELL_COLUMN_NAMES
from papers.oilwell.data.wells import normalize_well_name
from papers.oilwell.physics.well import Well

SUFFIXES = {".ts", ".txt", *TABLE_SUFFIXES, *images.IMAGE_SUFFIXES}
NO_WELL = EquipmentId()
MISSING_ROD_WEIGHT_WARNING = (
    "it lacks the rods' weight; if it is a pump card, name its columns pump_position, pump_load"
)
MISSING_SPEED_WARNING = "neither it nor its well gives strokes_per_min, so the well's data is not used"
IMAGES_ONLY_REASON = "an image gives only a card's shape"


def read_cards(path: Path, options: Mapping[str, str], labeled: bool = False) -> Samples:
    """Read a file or a directory, in which a bad file is one unreadable card.

    Subdirectories `<label>/<well>/` replace the columns of those names.
    """
    reader = _CardReader(options, uses_sheet_names=not labeled)
    files = reader.read_files(path)
    ids = []
    cards = []
    labels = []
    test_ids: set[str] = set()
    for file, raw_cards in files.items():
        directories = list_parent_names(path, file)
        well_path = reader.find_well_file(file, path)
        described_keys = {normalize_well_name(well_id.name) for well_id in reader.read_wells(well_path).wells}
        path_well = next(
            (name for name in (*directories, file.stem) if normalize_well_name(name) in described_keys), ""
        )
        path_well = directories[1] if labeled and len(directories) > 1 else path_well
        cards += reader.build_cards(raw_cards, str(file), well_path, path_well)
        labels += [card.label or "".join(directories[:1]) for card in raw_cards]
        prefix = f"{file}: " if len(files) > 1 else ""
        file_ids = [f"{prefix}{card.name or number}" for number, card in enumerate(raw_cards, 1)]
        file_ids = [str(file)] if len(raw_cards) == 1 and not raw_cards[0].name else file_ids
        ids += file_ids
        test_ids.update(file_ids if is_in_test_directory(path, file) else ())
    unitless_count = sum(not card.units.is_known and not card.error for card in cards)
    if labeled and unitless_count and not all(map(is_image, files)):
        reader.notes.append(
            f"{path}: {format_count(unitless_count, 'card')} without units, and so only a shape; "
            "--units names them."
        )
    samples = Samples(
        ids,
        cards,
        labels if labeled else [],
        notes=reader.collect_notes(),
        test_ids=frozenset(test_ids),
        unused_options=reader.find_unused_options(list(files)),
        read_report=tuple(reader.report),
    )
    samples = assign_well_names(samples)
    return _select_labeled(samples, path) if labeled and files else samples


def read_table(table: InMemoryTable, options: Mapping[str, str]) -> Samples:
    """Read the cards of a DataFrame, a dict or arrays."""
    reader = _CardReader(options)
    raw_cards = reader.read_file(table)
    ids = [card.name or str(number) for number, card in enumerate(raw_cards, 1)]
    cards = reader.build_cards(raw_cards, str(table), reader.well_option_path)
    return assign_well_names(
        Samples(ids, cards, notes=reader.collect_notes(), read_report=tuple(reader.report))
    )


def assign_well_names(samples: Samples) -> Samples:
    """Give the cards of each well the one name that distinguishes it from the other wells of `samples`."""
    well_ids = dict.fromkeys(card.well_id for card in samples.raw)
    if all(well_id == EquipmentId(name=well_id.name) for well_id in well_ids):
        return samples
    names, notes = resolve_well_names(well_ids)
    cards = [card._replace(well_name=names[card.well_id]) for card in samples.raw]
    return replace(samples, raw=cards, notes=tuple(dict.fromkeys([*samples.notes, *notes])))


class _CardReader:
    """A reader that applies one command's options to its files, and records which options had an effect."""

    def __init__(self, options: Mapping[str, str], uses_sheet_names: bool = True) -> None:
        """Parse the options. Training ignores sheet names, which are as likely to be labels as wells."""
        self.options = options
        self.uses_sheet_names = uses_sheet_names
        self.units = Units.from_text(options.get("units", ""))
        self.overrides = ColumnOverrides.from_text(
            options.get("columns", ""), (*CARD_COLUMN_NAMES, *WELL_COLUMN_NAMES)
        )
        self.well_option_path = Path(options["well"]) if options.get("well") else None
        self.read_wells = cache(self._read_wells)
        self._has_well_sheet = cache(
            lambda file: is_spreadsheet(file) and has_well_sheet(file, self.overrides)
        )
        self._find_well_files = cache(lambda directory: find_well_files(directory, self.overrides))
        self.notes: list[str] = []
        self.report: list[ReadEntry] = []
        self._undescribed_wells: dict[str, Path] = {}  # the well file that lacks each well
        self._stated_units: set[Units] = set()
        self._needs_date_order = False
        self._uses_well_sheet = False

    def read_files(self, path: Path) -> dict[Path, list[RawCard]]:
        """Return each file's cards.

        Images beside tables are mostly plots of the same cards, and text files are notes.
        """
        files = find_files(path, SUFFIXES, "card files (CSV, TSV, Excel, .ts or images)")
        image_files = list(filter(is_image, files))
        text_files = [file for file in files if file.suffix.lower() == ".txt"]
        other_files = [file for file in files if not is_image(file) and file.suffix.lower() != ".txt"]
        cards_by_file = self._read_each_file(other_files, path)
        if cards_by_file and image_files:
            image_count = format_count(len(image_files), "image")
            self.notes.append(f"{path}: skipped {image_count}, because the directory also holds tables.")
        return cards_by_file or self._read_each_file(image_files or text_files, path)

    def read_file(self, source: TableSource) -> list[RawCard]:
        """Return the cards of one file as it stores them."""
        card_file = read_card_file(source, self.overrides, self.options.get("dates", ""))
        self.report += card_file.report
        self._needs_date_order |= card_file.needs_date_order
        if card_file.date_error:
            self.notes.append(f"{source}: some cards stay undated, as {card_file.date_error}.")
        return card_file.cards

    def find_well_file(self, file: Path, root: Path) -> Path | None:
        """Return the path of `--well`, or else the cards' workbook or the nearest well file."""
        return self.well_option_path or next(self._iterate_well_files(file, root), None)

    def build_cards(
        self, raw_cards: Sequence[RawCard], source: str, well_path: Path | None, path_well: str = ""
    ) -> list[Card]:
        """Clean, convert and check the cards of one file. `path_well` is the well that its path names."""
        well_ids = [self._select_well_id(card, path_well) for card in raw_cards]
        stated_ids = {well_id for well_id, card in zip(well_ids, raw_cards, strict=True) if any(card.well_id)}
        wells = self._match_wells(set(well_ids), stated_ids, source, well_path)
        stated_units = {card.units for card in raw_cards if not card.is_shape_only}
        self._stated_units |= stated_units
        if any(units.apply_option(self.units) != units for units in stated_units):
            action = f"read in {' and '.join(self.units)}"
            self.report.append(ReadEntry(source, "--units", "conversion", "cards without units", action))
        cleaned_signals = clean_cards([(card.position, card.load) for card in raw_cards])
        cards = []
        for raw_card, signals, well_id in zip(raw_cards, cleaned_signals, well_ids, strict=True):
            card = _build_card(raw_card, signals, Units() if raw_card.is_shape_only else self.units, well_id)
            if not raw_card.is_shape_only:
                card = _check_rod_weight(_convert_units(card))
                if well := wells[well_id]:
                    card = _attach_well(card, well)
                elif well_path and not card.error:
                    self._undescribed_wells[card.well_name] = well_path
            cards.append(card)
        return cards

    def collect_notes(self) -> tuple[str, ...]:
        """Return the notes on all files that were read."""
        if not self._undescribed_wells:
            return tuple(self.notes)
        examples = ", ".join(name or "cards that name none" for name in list(self._undescribed_wells)[:5])
        well_path = next(iter(self._undescribed_wells.values()))
        well_count = format_count(len(self._undescribed_wells), "well")
        return *self.notes, f"{well_path} has no rods for {well_count}, such as: {examples}."

    def find_unused_options(self, files: list[Path]) -> dict[str, str]:
        """Return why each given option had no effect on `files`."""
        if not files:
            return dict.fromkeys(self.options, "no cards are given")
        reasons = {}
        if not self._needs_date_order:
            reasons["dates"] = "no date has an ambiguous order of day and month"
        if not any(map(is_table, files)):
            reasons["columns"] = "it names the columns of a table"
        elif self.overrides.select(WELL_COLUMN_NAMES).names and not self._uses_well_sheet:
            reasons["columns"] = "it names a column of well data, and no spreadsheet of wells is given"
        if not self._stated_units:
            reasons |= dict.fromkeys(("units", "well"), IMAGES_ONLY_REASON)
        elif all(units.is_known and units != self.units for units in self._stated_units):
            reasons["units"] = f"the cards state their units, {' and '.join(min(self._stated_units))}"
        return {name: reason for name, reason in reasons.items() if self.options.get(name)}

    def _read_each_file(self, files: list[Path], root: Path) -> dict[Path, list[RawCard]]:
        cards_by_file = {}
        for file in files:
            try:
                cards_by_file[file] = self.read_file(file)
            except UserError as error:
                if not self._has_well_sheet(file):
                    if file == root:
                        raise
                    cards_by_file[file] = [RawCard(EMPTY_SIGNAL, EMPTY_SIGNAL, str(error))]
                elif file == root or (file.name not in DEFAULT_WELL_FILE_NAMES and not self.well_option_path):
                    self.notes.append(f"{file} holds well data, as --well takes, and no cards.")
        return cards_by_file

    def _read_wells(self, path: Path | None) -> WellFile:
        if not path:
            return WellFile({})
        well_file = read_wells(path, self.overrides)
        self._uses_well_sheet |= path.is_dir() or is_spreadsheet(path)
        # In one workbook, the sheets that the reader of wells skips are those of the cards, and the reverse.
        card_sheets = {entry.source for entry in self.report if entry.kind == "column"}
        well_sheets = {entry.source for entry in well_file.report if entry.kind == "column"}
        self.report = [entry for entry in self.report if entry.source not in well_sheets - card_sheets]
        self.report += [entry for entry in well_file.report if entry.source not in card_sheets]
        return well_file

    def _iterate_well_files(self, file: Path, root: Path) -> Iterator[Path]:
        if file.suffix.lower() in WORKBOOK_SUFFIXES:
            from common.data.tables.workbook import count_sheets

            if count_sheets(file) > 1 and self._has_well_sheet(file):
                yield file
        for directory in [parent for parent in file.parents if parent.is_relative_to(root)] or [file.parent]:
            yield from (well_path for well_path in self._find_well_files(directory) if well_path != file)

    def _select_well_id(self, card: RawCard, path_well: str) -> EquipmentId:
        """Return the well that a column names, or else the path, a title or the sheet."""
        if any(card.well_id) and (card.has_well_column or not path_well):
            return card.well_id
        name = path_well or (card.sheet_name if self.uses_sheet_names else "")
        return EquipmentId(name=name) if name else NO_WELL

    def _match_wells(
        self, well_ids: set[EquipmentId], stated_ids: set[EquipmentId], source: str, well_path: Path | None
    ) -> dict[EquipmentId, Well | None]:
        """Return the description of each well. One without a name serves for any single well."""
        wells = self.read_wells(well_path).wells
        if not wells:
            return dict.fromkeys(well_ids)
        names = resolve_well_names({*well_ids, *wells}).names
        if NO_WELL in wells and len({names[well_id] for well_id in stated_ids}) > 1:
            raise UserError(f"{source} has several wells, so {well_path} must name each that it describes")
        wells_by_name = {names[well_id]: well for well_id, well in wells.items()}
        # A file that describes one well also serves for cards that name none.
        only_well = (
            next(iter(wells.values())) if len(wells) == 1 and well_path and well_path.is_file() else None
        )
        return {
            well_id: wells_by_name.get(names[well_id])
            or wells.get(NO_WELL)
            or (None if well_id in stated_ids else only_well)
            for well_id in well_ids
        }


def _build_card(
    raw_card: RawCard, cleaned: CleanedSignals | UnreadableError, option_units: Units, well_id: EquipmentId
) -> Card:
    """Combine the cleaned signals with the metadata of `raw_card`. `option_units` are those of `--units`."""
    units = raw_card.units if raw_card.units.is_known else raw_card.units.apply_option(option_units)
    well_name = well_id.name or well_id.serial
    unknown_unit = "" if units.is_known else units.find_unknown_unit()
    error = raw_card.error or (unknown_unit and describe_unknown_unit(unknown_unit))
    if error or isinstance(cleaned, UnreadableError):
        error = error or str(cleaned)
        return Card(
            EMPTY_SIGNAL,
            EMPTY_SIGNAL,
            units,
            well_name=well_name,
            error=error,
            timestamp=raw_card.timestamp,
            well_id=well_id,
        )
    position, load, warning = cleaned
    return Card(
        position,
        load,
        units,
        raw_card.is_downhole,
        well_name=well_name,
        warning=warning or raw_card.warning,
        timestamp=raw_card.timestamp,
        strokes_per_min=raw_card.strokes_per_min,
        well_id=well_id,
    )


def _attach_well(card: Card, well: Well) -> Card:
    """Give a card its well. The card's own speed takes precedence."""
    if card.strokes_per_min:
        return card._replace(well=well._replace(strokes_per_min=card.strokes_per_min))
    if math.isnan(well.strokes_per_min):
        return card._replace(warning=card.warning or MISSING_SPEED_WARNING)
    return card._replace(well=well)


def _convert_units(card: Card) -> Card:
    """Convert a card to m and kN, and refuse one whose size is then implausible."""
    if not card.units.is_known or card.error:
        return card
    position = card.position * METERS_PER_UNIT[card.units.position]
    load = card.load * KILONEWTONS_PER_UNIT[card.units.load]
    stroke = position.max() - position.min()
    min_peak = 0 if card.is_downhole else 0.25
    if not (0.05 < stroke < 15 and min_peak <= np.abs(load).max() < 1000):
        size = f"a stroke of {stroke:.3g} m and a peak of {load.max():.3g} kN"
        return card._replace(error=f"in {' and '.join(card.units)} it has {size}; are those its units?")
    return card._replace(position=position, load=load)


def _check_rod_weight(card: Card) -> Card:
    """Warn of a surface card that has almost no load for a quarter of its stroke."""
    if card.error or card.is_downhole:
        return card
    peak = card.load.max()
    is_loaded = peak > 10  # kN; rods that have parted near the top weigh little too
    if is_loaded and np.count_nonzero(card.load < 0.1 * peak) > len(card.load) / 4:
        return card._replace(warning=MISSING_ROD_WEIGHT_WARNING)
    return card


def _select_labeled(samples: Samples, path: Path) -> Samples:
    """Return the samples that have a label, grouped by well."""
    labeled = samples.select_samples(index for index, label in enumerate(samples.targets) if label)
    if not labeled:
        raise UserError(
            f"{path} has no labels; add a column label, or put the files in a directory per label"
        )
    notes = labeled.notes
    if unlabeled_count := len(samples) - len(labeled):
        notes += (f"Left out {format_count(unlabeled_count, 'card')} without a label.",)
    return replace(labeled, groups=[normalize_well_name(card.well_name) for card in labeled.raw], notes=notes)
