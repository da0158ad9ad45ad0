"""Seeded task suites, users' task files and grading."""
