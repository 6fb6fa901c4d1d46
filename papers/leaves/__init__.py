"""Tree species from photos of leaves."""
