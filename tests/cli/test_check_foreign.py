"""`svmopt check` on the model files of other libraries."""

from pathlib import Path

import numpy as np
import pytest
from cases.problems import blobs
from fixtures import thunder
from liblinear import liblinearutil
from libsvm import svmutil
from sklearn.datasets import dump_svmlight_file

X, y = blobs(60)
THREE = np.arange(60) % 3


def train(labels, options, library=svmutil):
    """Write the file "data", and train the file "model" on it with LIBSVM or LIBLINEAR."""
    dump_svmlight_file(X, labels, "data", zero_based=False)
    problem = svmutil.svm_read_problem("data")
    if library is svmutil:
        svmutil.svm_save_model("model", svmutil.svm_train(*problem, f"-q -e 1e-7 {options}"))
    else:
        liblinearutil.save_model("model", liblinearutil.train(*problem, f"-q -e 1e-7 {options}"))


def test_every_pair_is_audited_and_one_bad_pair_fails_the_check(command):
    train(THREE, "")
    audits = command("check model data -C 1 --json").audits
    assert [each["classes"] for each in audits] == [[0, 1], [0, 2], [1, 2]]

    text = Path("model").read_text()
    rho = text.split("rho ")[1].split()[1]
    Path("model").write_text(text.replace(rho, str(float(rho) + 0.3)))
    result = command("check model data -C 1 --json", 1)
    assert [each["ok"] for each in result.audits] == [True, False, True]
    assert result.audit == result.audits[1]
    assert "2 of 3 machines" in command("check model data -C 1", 1).out
    assert "machines" not in command("check model data -C 1 --classes 2 1").out


def test_every_class_of_a_liblinear_model_is_audited(command):
    train(THREE, "-s 2", liblinearutil)
    assert "2 against the rest" in command("check model data -C 1").out
    assert "--classes does not apply" in command("check model data -C 1 --classes 0 1", 2).err
    assert "LIBLINEAR's -c, by default -C 1" in command("check model data", 2).err
    assert "LIBLINEAR model" in command("predict model data", 2).err
    command("check model data -C 0.001", 1)


@pytest.mark.parametrize(("options", "library"), [("-s 3", svmutil), ("-s 11", liblinearutil)])
def test_a_regression_has_no_word_of_classes(command, options, library):
    train(X[:, 0] + y, options, library)
    result = command("check model data -C 1 --epsilon 0.1")
    assert "class" not in result.out + result.err


def test_a_thundersvm_model(command):
    dump_svmlight_file(thunder.X, thunder.THREE, "data", zero_based=False)
    Path("model").write_bytes((thunder.FOLDER / "svc-three.model").read_bytes())
    assert "3 of 3 machines" in command("check model data -C 0.1").out
