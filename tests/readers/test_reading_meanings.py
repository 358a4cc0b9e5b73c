"""What columns and labels mean is read rightly, or asked."""

import numpy as np
import pytest
from cases.tables import (
    content,
    csv,
    or_refusal,
    text,
)

from svmopt.readers import DataFileError, read, read_like

pytestmark = pytest.mark.usefixtures("empty_folder")


@pytest.mark.parametrize(("gap", "classes"), [("NA", ["no", "yes"]), ("None", ["0", "1"])])
def test_a_missing_label_is_no_class(gap, classes):
    """Expects two classes, or the refusal that an empty label gets."""
    rows = [f"{k}.5,{gap if k in (7, 30) else classes[k // 20]}" for k in range(40)]
    with or_refusal(rf"\b{gap}\b"):
        assert sorted(set(map(str, read(text("t.csv", "x,label", *rows)).labels))) == classes


def test_genotypes_are_different_classes():
    """Expects the classes AA, Aa and aa, or a refusal that names the spellings."""
    data = csv("t.csv", x=np.arange(30) + 0.5, label=np.repeat(["AA", "Aa", "aa"], 10))
    with or_refusal(r"\bAa\b"):
        assert set(read(data).labels.tolist()) == {"AA", "Aa", "aa"}


def test_an_outcome_in_first_place_has_as_good_a_claim_to_be_the_label():
    """Expects the 0/1 column "survived" is the label, or a refusal asks for --label."""
    k = np.arange(30)
    data = csv("t.csv", survived=k % 2, age=k + 20.5, fare=k * 3 % 17 + 0.25, deck=k % 3 + 1)
    with or_refusal("--label"):
        assert read(data).labels.tolist() == (k % 2).tolist()


@pytest.mark.parametrize("mark", [".", "None"])
def test_the_gap_marks_of_sas_and_python_are_gaps_among_numbers(mark):
    """Expects the table that an empty cell gives."""

    def table(name, gap):
        rows = [f"{k}.5,{gap if k == 4 else k % 3},{'ab'[k // 10]}" for k in range(20)]
        return content(text(name, "x,z,label", *rows))

    assert table("marked.csv", mark) == table("clean.csv", "")


def test_an_identifier_after_the_label_column_is_skipped(tmp_path):
    """Expects text that never repeats is skipped, as it is before the label column."""
    rows = [f"{k % 3}.5,{k % 4}.25,{['no', 'yes'][k % 2]},T{1000 + 7 * k}\n" for k in range(12)]
    path = tmp_path / "data.csv"
    path.write_text("a,b,class,ticket\n" + "".join(rows))
    assert list(read(path).feature_names) == ["a", "b"]


@pytest.mark.parametrize("labels", [["NA", "EU"], ["None", "Mild", "Severe"], ["1", "2", "3+"]])
def test_a_doubtful_label_is_a_class_once_the_user_says_so(labels):
    data = csv("t.csv", x=np.arange(6) + 0.5, kind=np.resize(labels, 6))
    with pytest.raises(DataFileError, match="--label 2 --categorical 2"):
        read(data)
    assert set(read(data, label=2, categorical=2).labels) == set(labels)


def test_ordinary_words_in_another_case_are_one_level():
    data = read(csv("t.csv", ripe=["Yes", "yes", "NO", "no"], x=[1.5, 2, 3, 4], label=list("abab")))
    assert data.X.ripe.tolist() == ["Yes", "Yes", "NO", "NO"]


def test_a_few_repeated_values_with_a_unit_are_levels(save):
    rows = "".join(f"{k % 7}.5,{3 + k % 3}G,{k % 2}\n" for k in range(30))
    data = read(save("x,network,label\n" + rows))
    assert data.X["network"].tolist() == ["3G", "4G", "5G"] * 10


def test_average_is_a_level_unless_it_ends_a_training_table(save, refusal):
    header = "rating,x,label\n"
    rows = "Good,1.5,0\nPoor,2.5,1\n" * 4
    average = "Average,2,1\n"
    training = read(save(header + average + rows))
    assert training.X["rating"][0] == "Average"
    test = read_like(save(header + rows + average), training.layout, [0, 1])
    assert test.X["rating"].tolist()[-1] == "Average"
    assert "total" in refusal(header + rows + average).problem


def test_a_repeated_header_is_named(refusal):
    error = refusal("x,label\n1.5,a\n2.5,b\n3.5,a\n" * 2)
    assert error.line == 5
    assert "repeats the header" in error.problem
