"""Confidence intervals, claims, plots and HTML reports. This package does not import torch."""
