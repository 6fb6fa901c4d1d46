"""The HTML report of species predictions: each photo, its saliency map and its nearest training photos."""

from functools import partial

import numpy as np

from common.data.images import downscale_image
from common.data.samples import preprocess_each
from common.embedding import EmbeddingPaper
from common.inference.model import Model, Predictions
from common.reporting.html import Section
from common.reporting.neighbors import build_neighbors_section
from common.reporting.saliency import render_occlusion_saliency
from papers.leaves.data.preprocess import read_cutout
from papers.leaves.data.read import REPORT_IMAGE_SIZE
from papers.leaves.data.views import INFERENCE_VIEWS, render_views
from papers.leaves.prediction.top_k import TOP_K

OCCLUSION_GRID_SIZE = 5


def build_report_sections(predictions: Predictions, model: Model) -> list[Section]:
    def format_alternatives(index: int) -> str:
        columns = predictions.extra
        ranks = [rank for rank in range(2, TOP_K + 1) if f"label_{rank}" in columns]
        return "then " + ", ".join(
            f"{columns[f'label_{rank}'][index]} {columns[f'confidence_{rank}'][index]:.0%}" for rank in ranks
        )

    caption = "Beside each photo is the model's input, red where occlusion weakens the prediction most."
    return [
        build_neighbors_section(
            model, predictions, caption, format_alternatives, partial(_render_saliency, model, predictions)
        )
    ]


def _render_saliency(model: Model, predictions: Predictions, index: int) -> np.ndarray:
    """Render the drop in the predicted class's margin when each cell is filled with the border color."""
    is_embedding = model.preprocess_config.output == "embedding"
    input_image = (
        read_cutout(predictions.samples.raw[index], model.preprocess_config)
        if is_embedding
        else predictions.inputs[index].transpose(1, 2, 0)
    )

    def compute_margin_drops(images: np.ndarray) -> np.ndarray:
        inputs = _embed_cutouts(model, images) if is_embedding else images.transpose(0, 3, 1, 2)
        (logits,) = model.run_graph(inputs, "outputs")
        margins = logits[:, predictions.outputs[index].argmax()] - logits.mean(1)
        return margins[0] - margins[1:]

    border_color = np.median(input_image[[0, -1]], (0, 1))
    saliency = render_occlusion_saliency(input_image, border_color, OCCLUSION_GRID_SIZE, compute_margin_drops)
    return downscale_image(saliency, REPORT_IMAGE_SIZE)


def _embed_cutouts(model: Model, cutouts: np.ndarray) -> np.ndarray:
    """Embed only the first view of each cutout and use it for both views, which halves the time."""
    assert isinstance(model.paper, EmbeddingPaper)
    encoder = model.paper.load_encoder(model.preprocess_config)

    def embed_cutout(cutout: np.ndarray) -> np.ndarray:
        return encoder.embed_images(render_views(cutout, INFERENCE_VIEWS[:1]))

    return preprocess_each(
        embed_cutout, list(cutouts), (len(INFERENCE_VIEWS), encoder.embedding_size), np.float16
    ).values
