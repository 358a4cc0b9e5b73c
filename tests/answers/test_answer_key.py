"""An exact solution lists its rows in fractions, and as LaTeX."""

import math
import shutil
import subprocess
from fractions import Fraction as F

import numpy as np
import pytest
from numpy.testing import assert_allclose

from svmopt import SVM, Polynomial, Precomputed, solve_exact, verify

X = [[1, 0], [-1, 1], [-1, -1], [-2, 0], [5, 0], [9, 9]]
SIX = SVM(X, [1, -1, -1, 1, 1, -1], C=2, sample_weight=[1, 1, 1, 1, 1, 0])
NUMBERS = ["margin", "xi", "alpha", "beta", "gap_share"]


def test_the_rows_of_a_closed_form():
    rows = solve_exact(SIX).to_pandas()
    assert rows.to_dict("list") == {
        "margin": [1, 1, 1, -2, 5, -9],
        "xi": [0, 0, 0, 3, 0, 10],
        "alpha": [F(3, 2), F(7, 4), F(7, 4), 2, 0, 0],
        "beta": [F(1, 2), F(1, 4), F(1, 4), 0, 2, 0],
        "role": [*["on margin"] * 3, "outlier", "not support", "no weight"],
        "gap_share": [0] * 6,
    }


def test_thirds_stay_thirds():
    rows = solve_exact(SVM([[0], [F(1, 3)], [1]], [-1, 1, 1], C=F(100, 3))).to_pandas()
    assert rows.margin.tolist() == [1, 1, 5]
    assert rows.beta.tolist() == [F(46, 3), F(46, 3), F(100, 3)]


@pytest.mark.parametrize("kernel", [None, Polynomial(2, gamma=0.1), Precomputed()], ids=str)
@pytest.mark.parametrize(("C", "p"), [(0.3, 1), (0.3, 2), (math.inf, 1), (0, 1)])
@pytest.mark.parametrize("seed", range(3))
def test_the_rows_are_those_of_the_report_and_meet_the_kkt_conditions(seed, C, p, kernel):
    rng = np.random.default_rng(seed)
    y = np.resize([-1, 1], 12)
    Z = rng.integers(-9, 10, (12, 3)) + np.outer(y, [12 if math.isinf(C) else 3, 0, 0])
    weights = np.r_[0, rng.integers(1, 4, 11) / 2]
    data = Z @ Z.T if isinstance(kernel, Precomputed) else Z / 10
    exact = solve_exact(SVM(data, y, C=C, p=p, kernel=kernel, sample_weight=weights))
    rows, rounded = exact.to_pandas(), verify(exact).to_pandas()
    assert list(rows) == list(rounded)
    assert {type(value) for value in rows[NUMBERS].to_numpy().flat} == {F}
    assert not any(rows.alpha * (rows.margin - 1 + rows.xi))
    assert not any(rows.beta * rows.xi)
    assert rows.role.tolist() == rounded.role.tolist()
    columns = NUMBERS if C else ["margin", "alpha", "beta"]  # a report shows no slack at C = 0
    assert_allclose(rows[columns].astype(float), rounded[columns], atol=1e-9)


def test_the_key_typesets_each_row_and_gives_the_hyperplane():
    key = solve_exact(SIX).to_latex()
    assert r"1 & $-1$ & $1$ & $0$ & $\frac{7}{4}$ & $\frac{1}{4}$ & on margin" in key
    assert r"3 & $1$ & $-2$ & $3$ & $2$ & $0$ & outlier" in key
    assert "b = 0 (unique)" in key
    assert "optimal too" not in key


def test_the_key_says_what_is_not_unique():
    key = solve_exact(SVM([[0], [1]], [-1, 1])).to_latex()
    assert "any from -1 to 0" in key
    square = SVM([[0, 0], [0, 1], [2, 0], [2, 1]], [-1, -1, 1, 1])
    assert "optimal too" in solve_exact(square).to_latex()


def long_fractions():
    rng = np.random.default_rng(0)
    return SVM(rng.normal(size=(8, 3)).round(4), np.resize([-1, 1], 8), C=1e-8, p=2)


def test_a_long_fraction_is_marked_as_rounded():
    assert r"\approx 2.00000 \times 10^{-8}" in solve_exact(long_fractions()).to_latex()


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_pdflatex_compiles_a_key_with_no_package(tmp_path):
    keys = "\n\n".join(solve_exact(svm).to_latex() for svm in (SIX, long_fractions()))
    (tmp_path / "key.tex").write_text(
        rf"\documentclass{{article}}\begin{{document}}{keys}\end{{document}}", "utf-8"
    )
    command = ["pdflatex", "-halt-on-error", "key.tex"]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, input=b"")
    assert (tmp_path / "key.pdf").stat().st_size


def test_slack_that_costs_nothing_is_listed_in_both_tables():
    exact = solve_exact(SVM([[1], [2], [3]], [1, 1, -1], C=0))
    assert list(exact.to_pandas().xi) == list(verify(exact).to_pandas().xi) == [1, 1, 1]
