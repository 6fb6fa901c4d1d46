"""The columns that this paper adds to the predictions."""

from common.inference.model import Model, Predictions
from papers.weldpool.data.frames import VideoFrame
from papers.weldpool.prediction.anomaly import add_anomaly_scores


def annotate_predictions(predictions: Predictions, model: Model) -> None:
    """Add `anomaly_score` for an anomaly model, and `time` if any frame is from a video."""
    if model.is_one_class:
        add_anomaly_scores(predictions)
    times = [raw.time if isinstance(raw, VideoFrame) else None for raw in predictions.samples.raw]
    if any(time is not None for time in times):
        predictions.extra["time"] = times
