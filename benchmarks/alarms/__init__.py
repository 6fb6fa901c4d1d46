"""Alarm benchmarks on simulated data. They are in the wheel, for `python -m papers.<paper>.drill`."""
