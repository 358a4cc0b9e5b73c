"""What all statements share: `replace`, and the advice and refusals that concern C and p."""

import math

import numpy as np
import pytest
from cases.problems import blobs

from svmopt import SVM, SVR, ElasticNet, NuSVM, OneClassSVM, solve, verify

X, y = blobs(20)


@pytest.mark.parametrize("kind", [SVM, SVR, NuSVM, OneClassSVM])
def test_replace_takes_another_number_of_rows(kind):
    def first(n):
        return {"X": X[:n]} if kind is OneClassSVM else {"X": X[:n], "y": y[:n]}

    assert kind(**first(20)).replace(**first(10)).difference(kind(**first(10))) is None
    weighted = kind(**first(20), sample_weight=np.arange(1, 21))
    assert weighted.replace(X=2 * X).sample_weight.tolist() == list(range(1, 21))
    with pytest.raises(ValueError, match="sample_weight has length 20"):
        weighted.replace(**first(10))


@pytest.mark.parametrize("penalty", [None, ElasticNet(l1=1, l2=1)])
@pytest.mark.parametrize("kind", [SVM, SVR])
def test_the_advice_on_a_constant_model_at_C_zero_is_about_C(kind, penalty):
    solution = solve(kind(X, y, C=0, penalty=penalty))
    for shown in (solution, verify(solution), solution.to_model()):
        assert str(shown).endswith("Use a positive C.")


@pytest.mark.parametrize("kind", [SVM, SVR])
def test_the_refusal_of_an_infinite_p_gives_its_own_cause(kind):
    with pytest.raises(ValueError, match=r"not inf.*Use a finite p") as refusal:
        kind(X, y, p=math.inf)
    assert "below 1" not in str(refusal.value)
