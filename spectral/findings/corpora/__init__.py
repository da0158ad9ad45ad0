"""Estimates from a corpus's spectra and depth sweeps."""
