"""Estimates from graded runs: what predicts a right answer."""
