"""Annotations, reports and checks of predictions. Nothing here imports torch."""
