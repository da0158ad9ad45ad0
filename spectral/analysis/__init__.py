"""Statistics that know no finding."""
