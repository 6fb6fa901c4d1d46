"""Prediction with an exported model file. This package does not import torch."""
