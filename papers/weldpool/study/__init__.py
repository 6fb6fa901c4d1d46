"""The paper's experiments and claims, and the comparisons of our recipes with their baselines."""
