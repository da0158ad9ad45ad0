"""Singular values, the power-law fit and sliding windows. Tensors in, tensors out; knows no model."""
