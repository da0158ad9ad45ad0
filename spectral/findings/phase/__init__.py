"""Estimates from the `phase` and `texts` suites."""
