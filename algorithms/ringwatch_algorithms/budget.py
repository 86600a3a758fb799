"""From a yearly budget of false alerts to the evidence that one run must find."""

import math

import numpy as np
from numpy.typing import NDArray

_DAY = 86_400_000
_YEAR = 365.25 * _DAY


def needed_evidence(times: NDArray[np.integer], false_alerts_per_year: float) -> float:
    """In nats, with a run at each of these epoch milliseconds. One time alone counts as daily."""
    gaps = np.diff(times) if len(times) > 1 else np.array([_DAY])
    # Nights and weekends come round again, but an outage does not.
    runs_a_year = _YEAR / np.minimum(gaps, max(4 * _DAY, 2 * np.median(gaps))).mean()
    return math.log(max(runs_a_year / false_alerts_per_year, 2))
