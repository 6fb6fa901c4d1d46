"""Reading, preprocessing and simulation of oil tests. This package does not import torch."""
