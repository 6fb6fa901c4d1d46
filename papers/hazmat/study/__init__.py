"""The paper's experiments and claims, and the comparison of the recipe `best` with its baselines."""
