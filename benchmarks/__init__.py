"""Speed benchmarks, which need a source checkout, and the alarm benchmarks."""
