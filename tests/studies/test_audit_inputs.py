"""Unusual models are audited, or refused for the right reason."""

import json
import re

import numpy as np
import pytest
from cases.tables import (
    ESCAPE,
    command,
    posix,
    python,
    text,
)
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import (
    TunedThresholdClassifierCV,
)
from sklearn.svm import SVC

import svmopt
from svmopt import (
    audit,
)

pytestmark = pytest.mark.usefixtures("empty_folder")


@posix
@pytest.mark.parametrize(
    "call",
    [svmopt.load, lambda path: svmopt.audit(path, [[1], [-1]], [1, -1], C=1)],
    ids=["load", "audit"],
)
def test_the_name_of_a_model_file_is_escaped_in_an_error(call):
    """The name is escaped, as that of a data file is."""
    with pytest.raises(ValueError, match="model") as caught:
        call(text(f"{ESCAPE}.model", "svm_type c_svc"))
    assert "\x1b" not in str(caught.value)


def test_a_thundersvm_model_with_a_coef_block_is_audited():
    """The audit equals that of the same file without the block, in which ThunderSVM repeats w."""
    head = ["svm_type c_svc", "kernel_type linear", "nr_class 2", "total_sv 2", "rho 0 "]
    head += ["label 1 -1 ", "nr_sv 1 1 "]
    vectors, data = ["SV ", "0.5 1:1 ", "-0.5 1:-1 "], text("data", "1 1:1", "-1 1:-1")
    clean = command("check", text("clean.model", *head, *vectors), data, "-C", 1)
    result = command("check", text("new.model", *head, "coef ", "1 ", *vectors), data, "-C", 1)
    assert result["audit"] == clean["audit"]


def test_the_advice_for_a_liblinear_model_with_a_free_intercept_names_the_tolerance():
    """The advice is a smaller -e. As after -R, its 0.425 is below a penalised b's 1.97."""
    head = ["solver_type L2R_L2LOSS_SVC", "nr_class 2", "label 1 -1", "nr_feature 1", "bias 1"]
    model, data = text("free.model", *head, "w", "0.7", "-7"), text("data", "1 1:11", "-1 1:9")
    done = python("-m", "svmopt", "check", model, data, "-C", 1, "--json")
    assert re.search(r" -e\b|early|tolerance", json.loads(done.stdout)["audit"]["cause"])


def blobs(n, d=2):
    """Return two overlapping Gaussian classes of equal size."""
    y = np.resize([1, -1], n)
    return np.random.default_rng(0).normal(size=(n, d)) + y[:, None] / 2, y


def test_audit_does_not_call_a_fitted_wrapper_unfitted():
    """The result is an audit, or the TypeError for an estimator that audit does not take."""
    X, y = blobs(60)
    model = TunedThresholdClassifierCV(SVC(), refit=True).fit(X, y)
    try:
        audit(model, X, y)
    except NotFittedError as error:
        pytest.fail(str(error))
    except TypeError:
        pass
