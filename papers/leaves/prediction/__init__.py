"""Annotations and reports of predictions. Nothing here imports torch."""
