"""Markdown, JSON and figures."""
