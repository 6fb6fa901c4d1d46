"""Additional prediction columns and reports. Nothing here imports torch."""
