"""Per-frame analysis: screening, pool measurement and classification."""

from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import Any, cast

import numpy as np

from common.data.samples import Samples, get_thread_count, split_into_chunks
from common.embedding import EmbeddingPaper
from common.inference.model import OK, UNCERTAIN, UNFAMILIAR, UNREADABLE, Model, Predictions
from papers.weldpool.data.pool import (
    MIN_EMISSIVE_CONTRAST,
    BitDepthConverter,
    FlashDetector,
    Pool,
    RepeatCounter,
    compute_contrast,
)
from papers.weldpool.data.preprocess import create_network_input, remove_spatter
from papers.weldpool.monitoring.current import CurrentTrace
from papers.weldpool.monitoring.pool_measurement import PoolMeasurer
from papers.weldpool.monitoring.sources import Frame
from papers.weldpool.prediction.anomaly import ANOMALY, ANOMALY_SCORE

SKIPPED = "skipped"
NO_POOL = "no pool"
FLASH = "flash"
FROZEN = "frozen"
DROPPED = "dropped"
ARC = "arc"
NO_TRIGGER = "no trigger"
# Without a model, these two states replace the classes.
MEASURED = "measured"
NO_OUTLINE = "no outline"
# A frame is `frozen` after more repeats than this.
MAX_REPEAT_COUNT = 60


@dataclass
class FrameResult:
    """The measurements and the prediction for one frame."""

    frame: Frame
    # The predicted class, or the reason why the frame has none.
    state: str
    status: str = SKIPPED
    confidence: float | None = None
    # By class. Empty if the model is not calibrated.
    probabilities: dict[str, float] = field(default_factory=dict)
    # The out-of-distribution score, if a model received the frame. Over 1 is `unfamiliar`.
    ood_score: float | None = None
    # Only an anomaly model sets the score and the map.
    anomaly_score: float | None = None
    anomaly_map: np.ndarray | None = None
    pool: Pool | None = None
    note: str = ""
    # The number of directly preceding frames with the same image.
    repeat_count: int = 0
    # The brightness ratio of the brightest region to the background.
    contrast: float = 0

    @property
    def is_duplicate(self) -> bool:
        """Whether frame-rate conversion repeated this frame, which adds no evidence. Longer holds count."""
        return self.repeat_count in (1, 2)

    @property
    def is_classified(self) -> bool:
        return self.status in (OK, UNCERTAIN)


class FrameAnalyzer:
    """An analyzer that skips unusable frames, measures the others and, with a model, classifies them."""

    def __init__(self, model: Model | None, trace: CurrentTrace | None = None) -> None:
        self.classifier = FrameClassifier(model) if model else None
        self.trace = trace
        self.to_uint8 = BitDepthConverter()
        self.flash_detector = FlashDetector()
        self.repeat_counter = RepeatCounter()
        self.pool_measurer = PoolMeasurer()
        self.previous_frame = Frame(-2, None, None)

    def __call__(self, frames: list[Frame]) -> list[FrameResult]:
        """Return one result for each of `frames`. Batches must be passed in order."""
        results = []
        usable_results = []
        cleaned_images = []
        for frame in frames:
            result = self._screen_frame(frame)
            results.append(result)
            if frame.pixels is not None and not result.state:
                image = _remove_frame_spatter(frame, self.previous_frame)
                cleaned_images.append(image)
                if frame.region:
                    image = _remove_frame_spatter(frame.search_area, self.previous_frame.search_area)
                result.pool = self.pool_measurer(image)
                result.state = MEASURED if result.pool else NO_OUTLINE
                result.status = OK if result.pool else SKIPPED
                usable_results.append(result)
            self.previous_frame = frame
        if usable_results and self.classifier:
            self.classifier(usable_results, cleaned_images)
        return results

    def _screen_frame(self, frame: Frame) -> FrameResult:
        """Return a result whose state is the reason to skip `frame`, or empty if the frame is usable."""
        if frame.pixels is None or frame.search_area.pixels is None:
            return FrameResult(frame, UNREADABLE, UNREADABLE, note=frame.error)
        if self.trace:
            is_shorted = self.trace.is_shorted(frame.number, frame.time)
            if not is_shorted:
                return FrameResult(frame, NO_TRIGGER if is_shorted is None else ARC)
        search_image = self.to_uint8(frame.search_area.pixels)
        contrast = compute_contrast(search_image)
        # Flashes are detected in the full frame, because a pool may fill the region of interest.
        if self.flash_detector.is_flash(self.to_uint8(frame.pixels), has_pool=contrast > 0):
            return FrameResult(frame, FLASH)
        repeat_count = self.repeat_counter(search_image)
        state = ""
        if not contrast:
            state = NO_POOL
        elif repeat_count > MAX_REPEAT_COUNT:
            state = FROZEN
        return FrameResult(frame, state, repeat_count=repeat_count, contrast=contrast)


def _remove_frame_spatter(frame: Frame, previous: Frame) -> np.ndarray:
    """Return the pixels of `frame`, after the AND with `previous` if the two are consecutive."""
    assert frame.pixels is not None
    is_adjacent = frame.is_consecutive and frame.number == previous.number + 1
    return remove_spatter(frame.pixels, previous.pixels if is_adjacent else None)


class FrameClassifier:
    """A wrapper that runs a model and stores its predictions in frame results."""

    def __init__(self, model: Model) -> None:
        paper = cast(EmbeddingPaper, model.paper)
        self.model = model
        self.encoder = (
            paper.load_encoder(model.preprocess_config) if model.preprocess_config.is_embedding else None
        )
        self.map = ThreadPoolExecutor(get_thread_count()).map if self.encoder or model.is_one_class else map
        # Among the frames that the model recognized: the low-contrast count minus the count of the others.
        self.low_contrast_balance = 0

    def __call__(self, results: list[FrameResult], cleaned_images: list[np.ndarray]) -> None:
        """Update `results` in place. `cleaned_images` are their frames after spatter removal."""
        model = self.model
        config = self.model.preprocess_config
        images: list[Any] = cleaned_images if config.pair else [result.frame.pixels for result in results]
        inputs = np.stack(
            list(self.map(lambda image: create_network_input(image, config, self.encoder), images))
        )
        # An anomaly model runs on chunks, so that the threads share the work.
        chunks = split_into_chunks(range(len(images))) if model.is_one_class else [range(len(images))]

        def predict_chunk(chunk: Sequence[int]) -> Predictions:
            samples = Samples([""] * len(images), images).select_samples(chunk)
            return model.predict_preprocessed(samples, inputs[chunk], {})

        for chunk, predictions in zip(chunks, self.map(predict_chunk, chunks), strict=True):
            for chunk_index, batch_index in enumerate(chunk):
                self._apply_prediction(results[batch_index], predictions, chunk_index)

    def _apply_prediction(self, result: FrameResult, predictions: Predictions, index: int) -> None:
        """Copy the prediction at `index` into `result`, or mark the frame as `no pool`."""
        model_card = self.model.card
        label = predictions.values["label"][index]
        status = predictions.statuses[index]
        is_low_contrast = result.contrast < MIN_EMISSIVE_CONTRAST and not result.pool
        if status != UNFAMILIAR and not (self.model.is_one_class and label == ANOMALY):
            self.low_contrast_balance += 1 if is_low_contrast else -1
        elif is_low_contrast and self.low_contrast_balance <= 0:
            # This is the bare plate, unless welding normally has low contrast with this camera.
            result.state = NO_POOL
            result.status = SKIPPED
            return
        result.status = status
        result.note = predictions.notes[index]
        result.ood_score = float(predictions.ood_scores[index])
        if self.model.is_one_class:
            result.anomaly_score = predictions.extra[ANOMALY_SCORE][index]
            result.anomaly_map = predictions.more["heat"][index]
        if status == UNFAMILIAR:
            result.state = UNFAMILIAR
        else:
            result.state = label
            result.confidence = predictions.values["confidence"][index]
        if model_card.temperature is not None:
            result.probabilities = dict(
                zip(model_card.outputs, predictions.outputs[index].tolist(), strict=True)
            )
