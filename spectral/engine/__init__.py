"""Singular values, the power-law fit and sliding windows. On NumPy or torch; knows no model."""
