"""An exact line search: the minimum of a convex function of one number, from its derivative."""

from __future__ import annotations

import math
from collections.abc import Callable

import scipy

from svmopt.data.arrays import EPSILON

# The bracket grows by this factor, up to so many times: 1e36 times the first step in all.
_WIDENING = 8
_MOST_WIDENINGS = 40


def zero_of(derivative: Callable[[float], float], step: float) -> float:
    """Return the positive root of an increasing function, or 0 if none is found.

    `step` is a guess at the size of the root.

    >>> zero_of(lambda s: s - 20, step=1)
    20.0
    """
    if derivative(0.0) < 0:
        for _ in range(_MOST_WIDENINGS):
            value = derivative(step)
            if math.isnan(value):
                break
            if value >= 0:
                return scipy.optimize.brentq(derivative, 0, step, xtol=EPSILON * step, disp=False)
            step *= _WIDENING
    return 0.0
