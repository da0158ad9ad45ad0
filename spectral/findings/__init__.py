"""From evidence to estimates, by suite."""
