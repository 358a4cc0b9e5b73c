"""What the command line says of a constant model, and of a one-class model's training rows."""

import numpy as np
import pytest
from cases.problems import blobs
from sklearn.datasets import dump_svmlight_file

X, y = blobs(100, 2)


def test_the_advice_on_a_constant_model_at_C_zero_is_about_C(command):
    dump_svmlight_file(X, y, "train", zero_based=False)
    for line in ("fit train -o model -C 0", "predict model train", "check model train"):
        result = command(line)
        assert "Use a positive -C." in " ".join((result.out + result.err).split())


@pytest.mark.parametrize("options", ["", "--kernel rbf --gamma 100", "--kernel rbf --standardise"])
def test_one_class_flags_at_most_the_share_nu_of_its_training_rows(command, options):
    dump_svmlight_file(X + 5, np.ones(100), "train", zero_based=False)
    command(f"fit train -o model --task one-class --nu 0.05 {options}")
    labels = command("predict model train").out.split()
    assert labels.count("1") >= 95
    command("check model train")
