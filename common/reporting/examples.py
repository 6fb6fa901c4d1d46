"""Report blocks that show samples as images beside their predictions."""

import base64
import io
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import islice

import numpy as np
from PIL import Image

from common.inference.model import STATUSES, UNREADABLE, Model, Predictions
from common.inference.writers import iterate_rows
from common.reporting.html import Example, Gallery, Highlights, Section, Table
from common.reporting.presenter import load_presenter

MAX_IMAGE_COUNT = 120
MAX_TABLE_ROW_COUNT = 2000


def to_data_url(image: np.ndarray) -> str:
    """Encode `image` as a WebP data URL. Very small images are encoded losslessly."""
    content = io.BytesIO()
    Image.fromarray(image).save(content, "WEBP", quality=85, lossless=image.size <= 64 * 64)
    return f"data:image/webp;base64,{base64.b64encode(content.getvalue()).decode()}"


def build_examples(
    model: Model, predictions: Predictions, indices: Iterable[int], target_texts: Sequence[str] = ()
) -> list[Example]:
    """Return an `Example` for each of `indices`, with its true target if `target_texts` is given."""
    presenter = load_presenter(model.paper)

    def build_example(index: int) -> Example:
        values = {name: column[index] for name, column in predictions.values.items()}
        if "label" in values:
            title = f"{values['label']}, {values['confidence']:.0%}"
        else:
            title = ", ".join(f"{name} {value:.3g}" for name, value in values.items())
        raw = predictions.samples.raw[index]
        target_line = f"true: {target_texts[index]}" if target_texts else ""
        lines = [
            target_line,
            presenter.get_caption(raw),
            predictions.notes[index],
            predictions.samples.ids[index],
        ]
        image_url = to_data_url(model.paper.picture(raw, model.preprocess_config))
        return Example([image_url], title, lines, predictions.statuses[index])

    return [build_example(index) for index in indices]


def build_status_counts(predictions: Predictions) -> Highlights:
    counts = Counter(predictions.statuses)
    return Highlights({status: f"{counts[status]:,}" for status in STATUSES if counts[status]})


def sort_readable_by_status(predictions: Predictions) -> list[int]:
    """Return the indices of the readable samples, with the least trustworthy status first."""
    statuses = predictions.statuses
    readable_indices = [index for index, status in enumerate(statuses) if status != UNREADABLE]
    return sorted(readable_indices, key=lambda index: -STATUSES.index(statuses[index]))


def build_predictions_section(model: Model, predictions: Predictions) -> Section:
    """Return the default section of `predict --out x.html`: status counts, a gallery and a table."""
    readable_indices = sort_readable_by_status(predictions)
    caption = ""
    if len(readable_indices) > MAX_IMAGE_COUNT:
        caption = f"The {MAX_IMAGE_COUNT} of {len(readable_indices):,} samples with the worst status."
    gallery = Gallery(build_examples(model, predictions, sorted(readable_indices[:MAX_IMAGE_COUNT])), caption)
    table = build_predictions_table(predictions)
    return Section("Predictions", [build_status_counts(predictions), gallery, table])


def build_predictions_table(predictions: Predictions) -> Table:
    columns = predictions.columns
    row_count = len(predictions.samples)
    caption = ""
    if row_count > MAX_TABLE_ROW_COUNT:
        caption = f"The first {MAX_TABLE_ROW_COUNT:,} of {row_count:,} rows; --out FILE.csv saves them all."
    rows = list(islice(iterate_rows(columns), MAX_TABLE_ROW_COUNT))
    return Table(list(columns), rows, caption, is_compact=True)
