"""Estimates from window tracks: the cascade and punctuation."""
