"""Samples, splits, readers, built-in datasets and the cache. No module of this package imports torch."""
