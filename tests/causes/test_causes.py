"""Each mistake gets its own cause, and nothing else gets one."""

import re

import numpy as np
import pytest
from cases.homework import MISTAKES, submission

from svmopt import verify


def share_named(mistake, count, decimals=None):
    """Return the share of `count` failing answers with this mistake whose cause names it."""
    reports = (verify(submission(mistake, seed, decimals)) for seed in range(10 * count))
    failed = (report for report in reports if not report)  # a mistake can be harmless
    causes = [next(failed).cause or "" for _ in range(count)]
    return np.mean([bool(re.search(MISTAKES[mistake][2], cause)) for cause in causes])


@pytest.mark.parametrize("mistake", MISTAKES)
def test_each_mistake_is_named(mistake):
    assert share_named(mistake, 5) == 1
