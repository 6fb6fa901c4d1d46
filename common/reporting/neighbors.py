"""The nearest training samples of a prediction.

Their features and images are stored in the run directory, so that the model file holds no training sample.
"""

import math
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np

from common.data.cache import get_cached_array, get_file_digest
from common.data.samples import Samples, get_thread_count
from common.inference.model import Model, Predictions
from common.reporting.examples import (
    build_examples,
    build_predictions_table,
    build_status_counts,
    sort_readable_by_status,
    to_data_url,
)
from common.reporting.html import Block, Case, Cases, Example, Section
from common.reporting.presenter import load_presenter
from common.utils.io import atomic_write

if TYPE_CHECKING:
    from common.data.dataset import Dataset

CASES_FILE = "cases.zip"
MAX_STORED_CASE_COUNT = 5000
MAX_SHOWN_CASE_COUNT = 60
NEIGHBOR_COUNT = 3
CASES_READ_ERRORS = OSError, ValueError, EOFError, zipfile.BadZipFile


def save_training_cases(model: Model, data: "Dataset", train_indices: np.ndarray) -> None:
    """Write the features and images of evenly spaced `train_indices` beside the model file."""
    stored_indices = train_indices[:: math.ceil(len(train_indices) / MAX_STORED_CASE_COUNT)]
    (features,) = model.run_graph(data.preprocess(model.preprocess_config).values[stored_indices], "features")
    samples = data.samples.select_samples(stored_indices.tolist())

    def render_images() -> np.ndarray:
        def render_image(raw: object) -> str:
            return to_data_url(data.paper.picture(raw, model.preprocess_config))

        with ThreadPoolExecutor(get_thread_count()) as pool:
            return np.frombuffer("\n".join(pool.map(render_image, samples.raw)).encode(), np.uint8)

    cache_key = data.build_cache_key(render_images, model.preprocess_config.to_dict(), stored_indices)
    image_urls = get_cached_array(cache_key, render_images).tobytes().split()
    captions = list(map(load_presenter(data.paper).get_caption, samples.raw))
    _write_cases(model, features, samples.targets, samples.ids, captions, image_urls)


def extend_training_cases(
    model: Model,
    parent_model: Model,
    new_samples: Samples,
    ids: list[str],
    labels: list[str],
    inputs: np.ndarray,
) -> None:
    """Write the cases of an incrementally updated `model`: those of `parent_model`, then `new_samples`.

    `ids` and `labels` describe the parent's samples. `inputs` holds their rows, followed by those of
    `new_samples`. Nothing is written if the parent's cases cannot be read.
    """
    try:
        with parent_model.path.with_name(CASES_FILE).open("rb") as file, np.load(file) as cases:
            parent_image_urls = {
                sample_id: cases[f"pictures/{index}"] for index, sample_id in enumerate(cases["ids"].tolist())
            }
    except CASES_READ_ERRORS:
        return
    parent_indices = [index for index, sample_id in enumerate(ids) if sample_id in parent_image_urls]
    image_urls = [
        to_data_url(model.paper.picture(raw, model.preprocess_config)).encode() for raw in new_samples.raw
    ]
    (features,) = model.run_graph(inputs[[*parent_indices, *range(len(ids), len(inputs))]], "features")
    labels = [labels[index] for index in parent_indices]
    ids = [ids[index] for index in parent_indices]
    image_urls = [parent_image_urls[sample_id] for sample_id in ids] + image_urls
    captions = [""] * len(image_urls)
    _write_cases(model, features, labels + new_samples.targets, ids + new_samples.ids, captions, image_urls)


def _write_cases(
    model: Model,
    features: np.ndarray,
    labels: list[str],
    ids: list[str],
    captions: list[str],
    image_urls: list[bytes],
) -> None:
    with atomic_write(model.path.with_name(CASES_FILE)) as temp_path:
        with temp_path.open("wb") as file:
            np.savez(
                file,
                model=get_file_digest(model.path),
                features=features.astype(np.float16),
                labels=labels,
                ids=ids,
                captions=captions,
            )
        with zipfile.ZipFile(temp_path, "a", zipfile.ZIP_DEFLATED) as archive:
            for index, image_url in enumerate(image_urls):
                archive.writestr(f"pictures/{index}", image_url)


def find_nearest_neighbors(model: Model, features: np.ndarray) -> list[list[Example]] | None:
    """Return the nearest training samples for each row of `features`, by Euclidean distance.

    Return None if the cases file beside the model is missing, unreadable or from another model.
    """
    try:
        with model.path.with_name(CASES_FILE).open("rb") as file, np.load(file) as cases:
            if cases["model"] != get_file_digest(model.path):
                return None
            train_features = cases["features"].astype(np.float32)
            distances = np.square(train_features).sum(1) - 2 * features @ train_features.T
            labels, ids, captions = (cases[name].tolist() for name in ("labels", "ids", "captions"))

            def read_example(index: int) -> Example:
                image_url = cases[f"pictures/{index}"].decode()
                return Example([image_url], labels[index], [captions[index], ids[index]])

            neighbor_indices = distances.argsort(1)[:, :NEIGHBOR_COUNT]
            return [[read_example(index) for index in row] for row in neighbor_indices]
    except CASES_READ_ERRORS:
        return None


def select_shown_indices(predictions: Predictions) -> list[int]:
    """Return the indices of the samples to show. If there are too many, prefer the worst statuses."""
    return sorted(sort_readable_by_status(predictions)[:MAX_SHOWN_CASE_COUNT])


def build_neighbors_section(
    model: Model,
    predictions: Predictions,
    caption: str,
    get_remark: Callable[[int], str],
    render_second_image: Callable[[int], np.ndarray] | None = None,
) -> Section:
    """Return a section that shows each prediction beside its nearest training samples.

    `get_remark` and `render_second_image` take a sample's index, and give the paper's additions to it.
    """
    plural_noun = f"{model.paper.sample_noun}s"
    shown_indices = select_shown_indices(predictions)
    blocks: list[Block] = [build_status_counts(predictions)]
    if shown_indices:
        neighbors = find_nearest_neighbors(
            model, *model.run_graph(predictions.inputs[shown_indices], "features")
        )
        examples = build_examples(model, predictions, shown_indices)
        cases = []
        for row, (index, example) in enumerate(zip(shown_indices, examples, strict=True)):
            if render_second_image:
                example.images = [*example.images, to_data_url(render_second_image(index))]
            cases.append(Case(example, get_remark(index), neighbors[row] if neighbors else []))
        if neighbors:
            caption += f" On the right are the most similar training {plural_noun}."
        elif model.path != model.paper.bundled_model:
            caption += (
                f" To show similar training {plural_noun}, the model needs its run's {CASES_FILE} beside it."
            )
        if len(shown_indices) == MAX_SHOWN_CASE_COUNT < len(predictions.samples):
            caption += f" The {MAX_SHOWN_CASE_COUNT} of {len(predictions):,} with the worst status are shown."
        blocks.append(Cases(cases, caption))
    return Section("Predictions", [*blocks, build_predictions_table(predictions)])
