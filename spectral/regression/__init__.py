"""Has a model changed? The pytest fixture and the comparison of runs."""
