"""The run directory, and the parent run of a warm start."""
