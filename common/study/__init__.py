"""The planning, scheduling and reporting of a paper's experiments."""
