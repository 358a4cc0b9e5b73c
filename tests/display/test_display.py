"""Results read well as text and as HTML, and a progress bar appears only where it should."""

import io
import re
import sys
import threading
from xml.etree import ElementTree

import numpy as np
import pytest
from cases.problems import blobs

from svmopt import RBF, SVM, Polynomial, Solution, compare, solve, verify
from svmopt.display import progress
from svmopt.display.tables import Table

svm = SVM([[3, 3], [4, 3], [1, 1]], ["yes", "yes", "no"], C=10)


def test_text_is_aligned():
    table = Table("Title", [("a", "1"), ("longer", "")], ("name", "n"), ["A note."])
    assert table.text() == "Title\n  name    n\n  a       1\n  longer\n  A note."


def test_html_keeps_text_as_text():
    markup = '<b a="1">&amp;'
    page = ElementTree.fromstring(Table(markup, [[markup]], [markup], [markup]).html())
    assert list(page.itertext()) == [markup] * 4
    labelled = SVM([[0], [1]], [markup, "x"])._repr_html_()
    assert markup in "".join(ElementTree.fromstring(labelled).itertext())


def test_no_part_of_a_table_can_act_on_the_screen():
    text = "a\u202e\x1b\n\u2028\udc80é"
    table = Table(text, [[text]], [text], [text])
    for page in (table.text(), table.html()):
        assert page.count(r"a\u202e\x1b\n\u2028\udc80é") == 4


def test_results_are_compact_and_say_the_same_in_both_forms():
    large = SVM(*blobs(300, 40))
    solution = solve(large, "clarabel")
    for result in (large, solution, verify(solution), compare(svm, ["clarabel"])):
        lines = repr(result).splitlines()
        assert len(lines) <= 12
        assert max(map(len, lines)) <= 100
        assert "np." not in repr(result)
        cells = ElementTree.fromstring(result._repr_html_()).itertext()
        assert " ".join(cells).split() == repr(result).split()


def test_a_report_names_what_failed_and_where():
    assert "FAILED" not in repr(verify(Solution(svm, alpha=[0.25, 0, 0.25], b=-2)))
    text = repr(verify(Solution(svm, alpha=[0.25, 0, 0.25], b=-2.1)))
    assert text.splitlines()[1].startswith("KKT check FAILED")
    assert re.search(r"complementarity .* FAILED: .*worst rows 0, 2", text)
    assert re.search(r"stationarity .* ok", text)


def test_a_summary_does_not_round_p_to_another_loss():
    assert "C=1, p=1.0000001)" in repr(SVM([[0], [1]], [0, 1], p=1.0000001))


def test_a_kernel_prints_briefly():
    kernels = RBF(1 / 3), Polynomial(2), Polynomial(2, coef0=0)
    assert list(map(str, kernels)) == [
        "RBF(gamma=0.333333)",
        "Polynomial(2)",
        "Polynomial(2, coef0=0)",
    ]


class Screen(io.StringIO):
    """A terminal that signals when something is drawn on it."""

    def __init__(self):
        super().__init__()
        self.drawn = threading.Event()

    def isatty(self):
        return True

    def write(self, text):
        count = super().write(text)
        if "half" in text:
            self.drawn.set()
        return count


def watch(monkeypatch, stream, delay=0):
    """Replace standard error with `stream`, set the progress bar's delay, and return the stream."""
    monkeypatch.setattr(sys, "stderr", stream)
    monkeypatch.setattr(progress, "DELAY", delay)
    return stream


@pytest.mark.parametrize("fails", [False, True])
def test_the_outermost_bar_is_drawn_and_then_erased(monkeypatch, fails):
    screen = watch(monkeypatch, Screen())
    try:
        with progress.progress("outer") as advance, progress.progress("inner") as hidden:
            hidden(0.9, "nested")
            advance(0.5, "half\u202e")
            assert screen.drawn.wait(30)
            if fails:
                raise KeyboardInterrupt
    except KeyboardInterrupt:
        pass
    assert r"50% outer: half\u202e" in screen.getvalue()
    assert "inner" not in screen.getvalue()
    assert re.search(r"\r +\r$", screen.getvalue())
    assert not progress._bars


def test_short_work_draws_nothing(monkeypatch):
    screen = watch(monkeypatch, Screen(), delay=600)
    solve(svm, "clarabel")
    assert screen.getvalue() == ""


def test_the_library_is_silent_in_a_pipe(monkeypatch, capfd):
    monkeypatch.setattr(progress, "DELAY", 0)
    compare(svm)
    assert capfd.readouterr() == ("", "")


def test_a_missing_or_closed_stream_stops_no_work(monkeypatch):
    closed = io.StringIO()
    closed.close()
    for stream in (None, closed, object()):
        watch(monkeypatch, stream)
        with progress.progress("work") as advance:
            advance(0.5, "half")
            assert not progress._bars


def test_numpy_scalars_print_as_plain_values():
    labelled = SVM([[0], [1]], np.array([np.str_("a"), np.str_("b")], dtype=object))
    study = compare({(np.str_("C"), np.float64(1)): labelled}, ["native"])
    assert "'a' (1 row)" in repr(labelled)
    assert "('C', 1.0)" in repr(study)


def test_a_figure_is_not_broken_at_its_minus_sign():
    cells = ElementTree.fromstring(Table("", [["1e-15", "a long remark"]]).html()).iter("td")
    assert ["nowrap" in cell.get("style") for cell in cells] == [True, False]
