"""The `spectral` command."""
