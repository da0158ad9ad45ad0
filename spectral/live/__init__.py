"""Following a generation as it runs: the monitor, the predictor and `spectral watch`."""
