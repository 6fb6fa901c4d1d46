"""Post-processing of predictions: IEEE status, trends, actions and reports. It does not import torch."""
