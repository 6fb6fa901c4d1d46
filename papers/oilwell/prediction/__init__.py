"""The metrics, recommendations and reports that accompany a prediction. Nothing here imports torch."""
