"""The weld monitor: frame sources, per-frame analysis, alarms, the verdict and the output files."""
