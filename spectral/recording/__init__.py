"""From a model to evidence."""
