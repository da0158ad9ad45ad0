"""The errors that reach users as one message, with no traceback."""


class SpectralError(ValueError):
    """Bad input or a missing resource. The message names the cause and, where there is one, the remedy."""


class DamagedRun(SpectralError):
    """A run folder that is truncated, altered, unfinished or from a newer release."""
