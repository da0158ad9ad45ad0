"""Pytest's options, judging and closing summary."""
