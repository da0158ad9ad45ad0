"""Has a model's spectral signature moved? The pytest fixture and the comparison of runs."""
