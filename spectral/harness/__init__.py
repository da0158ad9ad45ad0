"""Verdict rules, claims, subjects, the catalog of evidence and the baseline."""
