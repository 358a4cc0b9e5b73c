"""The inputs of the timed public calls: some rows of a data set, and what is made from them."""

from functools import cached_property
from pathlib import Path

import cvxpy as cp
import numpy as np
from peers import scale_gamma
from sklearn.datasets import dump_svmlight_file
from sklearn.svm import SVC

import svmopt
from svmopt import RBF, SVM, Solution

#: The values of C of a path or a search.
CS = [0.1, 1, 10]
RADIUS = 0.5  # the bound on the norm of w, which is small enough to bind


def bounded(primal: svmopt.Primal) -> svmopt.Primal:
    """Return the primal with a bound on the norm of w. This is the edit of every edited call."""
    return primal.subject_to(cp.norm(primal.w) <= RADIUS)


class Example:
    """Rows X with labels y, and the solutions, models and files that calls take as arguments.

    Each is made when it is first read, which is before the timing. Files go in `folder`.
    """

    def __init__(self, X: np.ndarray, y: np.ndarray, folder: Path) -> None:
        self.X = X
        self.y = y
        self.folder = folder
        self.gamma = scale_gamma(X)
        self.rbf = RBF(self.gamma)

    def linear(self) -> SVM:
        """State the linear SVM anew, so that nothing about it is cached."""
        return SVM(self.X, self.y)

    def kernel(self) -> SVM:
        """State the RBF SVM anew."""
        return SVM(self.X, self.y, kernel=self.rbf)

    def edited(self) -> svmopt.Primal:
        """Build the linear SVM with the edit `bounded`."""
        return bounded(svmopt.build_primal(self.X, self.y))

    def new_svc(self) -> SVC:
        """Return scikit-learn's unfitted RBF classifier, with the same gamma and kernel cache."""
        return SVC(gamma=self.gamma, cache_size=1024)

    @cached_property
    def linear_solution(self) -> Solution:
        """The solution of the linear SVM."""
        return svmopt.solve(self.linear())

    @cached_property
    def kernel_solution(self) -> Solution:
        """The solution of the RBF SVM."""
        return svmopt.solve(self.kernel())

    @cached_property
    def svc(self) -> SVC:
        """scikit-learn's fitted RBF classifier."""
        return self.new_svc().fit(self.X, self.y)

    @cached_property
    def classifier(self) -> svmopt.SVMClassifier:
        """svmopt's fitted RBF classifier."""
        return svmopt.SVMClassifier().fit(self.X, self.y)

    @cached_property
    def comparison(self) -> svmopt.Comparison:
        """The native solver and Clarabel on the linear SVM, at two accuracies."""
        return svmopt.compare(self.linear(), ["native", "clarabel"], accuracies=[1e-3, 1e-8])

    @cached_property
    def model_file(self) -> Path:
        """A file of the RBF model."""
        path = self.folder / "model.json"
        self.kernel_solution.save(path)
        return path

    @cached_property
    def libsvm_file(self) -> str:
        """A file of the rows as LIBSVM text."""
        path = str(self.folder / "rows.txt")
        dump_svmlight_file(self.X, self.y, path, zero_based=False)
        return path

    @cached_property
    def csv_file(self) -> Path:
        """A file of the rows as CSV, with the label last."""
        path = self.folder / "rows.csv"
        np.savetxt(path, np.c_[self.X, self.y], fmt="%.8g", delimiter=",")
        return path
