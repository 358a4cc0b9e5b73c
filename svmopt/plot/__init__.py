"""Plots of solutions and studies. Each function draws on `ax` or on new axes, and returns them.

Nothing is shown or saved: call ``matplotlib.pyplot.show()`` or ``ax.figure.savefig(path)``.
"""

try:
    import matplotlib  # noqa: F401
except ImportError as error:
    raise ImportError(
        'svmopt.plot needs matplotlib, which the plot extra installs: pip install "svmopt[plot]"'
    ) from error

from svmopt.plot.comparisons import backends, profile, work_precision
from svmopt.plot.decision import boundary
from svmopt.plot.margins import losses, multipliers
from svmopt.plot.selection import path, validation_curve

__all__ = [
    "backends",
    "boundary",
    "losses",
    "multipliers",
    "path",
    "profile",
    "validation_curve",
    "work_precision",
]
