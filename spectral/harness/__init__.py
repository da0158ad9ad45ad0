"""Verdict rules, the baseline and the pytest plugin."""
