"""The Lightning base classes, and the pipeline from a dataset to a model file."""
