"""Side figures that need their interval."""

import math

from spectral.analysis.estimate import Estimate


def with_interval(estimate: Estimate) -> str | float:
    """A value for a row's `details`."""
    if not estimate.has_interval or math.isinf(estimate.value):
        return estimate.value
    return f"{estimate.value:.3g} ({estimate.low:.3g} to {estimate.high:.3g})"
