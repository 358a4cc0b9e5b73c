"""A table as people save it equals the clean one, or is refused at the right cell."""

import pickle

import pytest

from svmopt.readers import read

X = [[1.5, -2.0], [1234.5, 4.0], [0.25, 6.0]]
LABELS = ["big cat", "dog", "big cat"]
BODY = "1.5,-2,big cat\n1234.5,4,dog\n0.25,6,big cat\n"
CLEAN = "x,y,kind\n" + BODY
GERMAN = CLEAN.replace(",", ";").replace(".", ",")

SAME = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", " | "),
    "spaces": CLEAN.replace(",", "   ").replace("big cat", '"big cat"'),
    "decimal commas": GERMAN,
    "quoted decimal commas": 'x,y,kind\n"1,5",-2,big cat\n"1234,5",4,dog\n"0,25",6,big cat',
    "thousands": CLEAN.replace("1234.5", '"1,234.5"'),
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\xa0234"),
    "minus sign": CLEAN.replace("-", "−"),
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "blank rows": "\n" + CLEAN.replace("\n", "\n \n,,\n"),
    "padded quotes": CLEAN.replace("dog", ' "dog" ').replace(",4,", ', "4" ,'),
    "title": "Survey of 2024\n\n" + CLEAN,
    "padded title": "Survey,,\n,,\n" + CLEAN,
    "title with an open quote": '"Pets survey\n' + CLEAN,
    "comment with an open quote": CLEAN + '\n# see, "notes',
    "title with a stray quote": '"Pets" survey\n' + CLEAN,
    "metadata": "Rows,3\n# by hand, mostly, too\n" + CLEAN,
    "groups": "Size,Size,\n" + CLEAN,
    "units": "x,y,kind\ncm,[1/s],\n" + BODY,
    "comment": CLEAN.replace("0.25", "# checked\n0.25"),
    "sep line": "sep=;\n" + GERMAN,
    "fence": f"```csv\n{CLEAN}```\n",
    "margins": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "some trailing commas": CLEAN.replace("dog", "dog,,"),
    "row names": ",x,y,kind\n" + "".join(f"{k},{r}\n" for k, r in enumerate(BODY.splitlines())),
    "label spellings": CLEAN.replace("6,big cat", "6, BIG  Cat "),
    "label first": "kind,x,y\nbig cat,1.5,-2\ndog,1234.5,4\nbig cat,0.25,6",
    "label named": "x,Class,y\n1.5,big cat,-2\n1234.5,dog,4\n0.25,big cat,6",
    "label column named as a class": CLEAN.replace("kind", "dog"),
}


@pytest.mark.parametrize("text", SAME.values(), ids=SAME)
def test_same_as_the_clean_file(save, text):
    data = read(save(text))
    assert (data.X.tolist(), data.labels.tolist(), data.feature_names) == (X, LABELS, ("x", "y"))


@pytest.mark.parametrize("top", ["", "Survey\n", "Survey,,\n", "Rows,3\n", "# Source: a zoo\n"])
def test_no_header(save, top):
    data = read(save(top + BODY))
    assert (data.X.tolist(), data.feature_names) == (X, None)
    assert data.lines.tolist() == [k + bool(top) for k in (1, 2, 3)]


@pytest.mark.parametrize(
    ("case", "note"),
    [
        ("title", "line 1 ('Survey of 2024')"),
        ("units", "line 2 ('cm,[1/s],')"),
        ("comment", "1 comment: line 4"),
        ("margins", "empty: column 1, column 5"),
        ("row names", "column 1 as row names"),
        ("label spellings", "'big cat' = 'BIG  Cat'"),
        ("label first", "column 1 ('kind')"),
        ("decimal commas", "',' as the decimal mark"),
        ("thousands", "'1,234.5'"),
    ],
)
def test_what_was_skipped_or_chosen_is_noted(save, case, note):
    assert note in " ".join(read(save(SAME[case])).notes)
    assert note not in " ".join(read(save(CLEAN)).notes)


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("# x y label\n1 2 0\n3 4 1\n", ("# x", "y")),
        ("0,1,2\n1,2,a\n3,4,b\n", ("0", "1")),
        ("400,410,class\n1,2,0\n3,4,1\n", ("400", "410")),
        ("g,g,y\n1,2,0\n3,4,1\n", ("g", "g")),
        ("(a),(b),y\n1,2,0\n3,4,1\n", ("(a)", "(b)")),
        ('"a\nb",c,y\n1,2,0\n3,4,1\n', ("a b", "c")),
    ],
)
def test_unusual_headers(save, text, names):
    data = read(save(text))
    assert (data.X.tolist(), data.feature_names) == ([[1, 2], [3, 4]], names)


@pytest.mark.parametrize(
    ("text", "line", "column", "says"),
    [
        *[
            (CLEAN.replace(",4,", f",{cell},"), 3, 2, repr(cell))
            for cell in ("four", "inf", "1e999", "1_0", "0x1", "4%", "2²", "4 kg", "-")
        ],
        (CLEAN.replace(",dog", ""), 3, 3, "2 cells"),
        (CLEAN.replace("dog", "dog,5"), 3, 4, "4 cells"),
        (CLEAN.replace("dog", ""), 3, 3, "missing"),
        (CLEAN.replace("dog", "?"), 3, 3, "missing"),
        (CLEAN.replace("dog", "d" * 201), 3, 3, "limit"),
        (CLEAN.replace("dog", '"dog'), 3, None, "not closed"),
        (CLEAN.replace("dog", "dog # unsure"), 3, 3, "comment"),
        (CLEAN + CLEAN, 5, 1, "'x'"),
        (GERMAN.replace("0,25", "0.25"), 4, 1, "--decimal"),
        ("x,y\n" + BODY, 1, 3, "2 names"),
        ('1,2,"a\n3,4,b\n5,6,a"\n7,8,b\n', 1, None, "not closed"),
        ("1,2,a,\n" * 400 + "1,2,b,5\n", 1, 4, "--label"),
        ("1,2,a\n" * 9000 + "1,x,b\n", 9001, 2, "'x'"),
        # A damaged first row must not pass for a title, a header or units.
        (BODY.replace("1.5,-2", "$1,$2"), 1, 1, "'$1'"),
        (BODY.replace("-2,big cat", "-2"), 1, 3, "2 cells"),
        ("?,2,0\nx,y,z\n3,4,0\n5,6,1\n", 2, 1, "'x'"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_fault_is_located(refusal, text, line, column, says):
    error = refusal(text)
    assert (error.line, error.column) == (line, column)
    assert f"line {line}{f', column {column}' * bool(column)}: " in str(error)
    assert says in error.problem


RISING = "2019,2020,kind\n" + "1,2,a\n3,4,b\n" * 4


@pytest.mark.parametrize(
    ("text", "flag", "options", "first_row"),
    [
        ("1,234;2;a\n3;4;b", "--decimal ,", {"decimal": ","}, [1.234, 2]),
        ("1,234;2;a\n3;4;b", "--decimal .", {"decimal": "."}, [1234, 2]),
        ("1.234;2;a\n3;4;b", "--decimal ,", {"decimal": ","}, [1234, 2]),
        ("1,234\t2.5\ta\n3\t4\tb", "--decimal .", {"decimal": "."}, [1234, 2.5]),
        ("1,5 a\n2,5 b", "--delimiter space", {"delimiter": "space"}, [1.5]),
        ("1^2^a\n3^4^b", "--delimiter", {"delimiter": "^"}, [1, 2]),
        (RISING, "--header", {"header": True}, [1, 2]),
        (RISING, "--no-header", {"header": False}, [2019, 2020]),
        ("0,1,2\n3,4,5\n6,7,8", "--no-header", {"header": False}, [0, 1]),
        ("a,2020,y\n1,2,0\n3,4,1", "--header", {"header": True}, [1, 2]),
        ("Iris,Fisher\n1,2,a\n3,4,b", "--no-header", {"header": False}, [1, 2]),
        ("mass,x,y\n1 kg,1,a\n2 kg,2,b", "--ignore 1", {"ignore": 1}, [1]),
        ("class,target,x\n1,2,3\n4,5,6", "--label 2", {"label": 2}, [1, 3]),
        ("class,x,lived\n1,2,0\n2,5,1\n3,5,1", "--label 3", {"label": 3}, [1, 2]),
        ("sex,x,ill\nm,2,0\nf,5,1\nf,5,1", "--label 1", {"label": 1}, [2, 0]),
    ],
)
def test_the_suggested_flag_settles_it(save, refusal, text, flag, options, first_row):
    assert flag in refusal(text).problem
    assert read(save(text), **options).X[0].tolist() == first_row


def numbered(header, row, numbers=range(1, 7)):
    """Return a table whose rows are `row` with a row number, a measurement and a class."""
    rows = (row.format(number, 0.5 + k % 4, "ab"[k % 2]) for k, number in enumerate(numbers))
    return "\n".join([header, *rows])


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("rownames,x,label", "{0},{1},{2}"),
        ("Row.names,x,label", "car {0},{1},{2}"),
        ("...1,x,label", "{0},{1},{2}"),
        (",Unnamed: 0,x,label", "{0},{0},{1},{2}"),
        ("Unnamed: 0.1,Unnamed: 0,x,label", "{0},{0},{1},{2}"),
        ("x,label,__index_level_0__", "{1},{2},{0}"),
    ],
)
def test_the_row_names_of_pandas_and_r_are_skipped_with_a_note(save, header, row):
    data = read(save(numbered(header, row)))
    assert (data.feature_names, set(data.labels)) == (("x",), {"a", "b"})
    assert " ".join(data.notes).count("as row names") == header.count(",") - 1


@pytest.mark.parametrize(
    ("name", "numbers", "is_noted"),
    [
        ("case", [3, 0, 5, 1, 4, 2], True),
        ("case", [f"{k:e}" for k in range(6)], True),
        ("ticket", range(9000, 1000, -170), True),
        (None, range(6), True),
        ("age", [31, 45, 27, 60, 52, 38], False),
        ("age", [*range(40), 7], False),
        ("acid", [k + 0.5 for k in range(40)], False),
    ],
)
def test_what_may_number_the_rows_stays_a_feature_with_a_note(save, name, numbers, is_noted):
    path = save(numbered("" if name is None else f"{name},x,label", "{0},{1},{2}", numbers))
    data = read(path)
    assert data.X[:, 0].tolist() == list(map(float, numbers))
    assert any(note.endswith("--ignore 1.") for note in data.notes) == is_noted
    assert not any("--ignore" in note for note in read(path, ignore=1).notes)


@pytest.mark.parametrize("name", ["No.", "id", "patient_id", "PassengerId", "ID Patient", "index"])
def test_a_named_identifier_is_skipped_unless_it_is_called_numeric(save, name):
    path = save(numbered(f"{name},x,label", "{0},{1},{2}", [7, 3, 90, 12]))
    assert read(path).feature_names == ("x",)
    assert read(path, numeric=1).X[:, 0].tolist() == [7, 3, 90, 12]


@pytest.mark.parametrize(
    ("name", "numbers"),
    [
        ("Patient ID", [7, 7, 9, 9]),
        ("", [0, 1, 0, 1]),  # two frames, joined
        ("ticket", range(1000, 9000, 170)),
        ("case", [7 * k % 40 for k in range(40)]),
    ],
)
def test_what_may_identify_rows_or_subjects_is_a_question(save, refusal, name, numbers):
    text = numbered(f"{name},x,label", "{0},{1},{2}", numbers)
    assert all(f"--{flag} 1" in refusal(text).problem for flag in ("ignore", "group", "numeric"))
    assert read(save(text), numeric=1).X[:, 0].tolist() == list(numbers)
    grouped = read(save(text), group=1)
    assert (grouped.feature_names, len(set(grouped.groups))) == (("x",), len(set(numbers)))


@pytest.mark.parametrize("comment", ["# Made in 2024\n", "# Made by hand\n\n"])
def test_a_comment_of_the_right_width_is_no_header(save, comment):
    assert read(save(comment + "1 2 a\n3 4 b")).feature_names is None


def test_a_late_number_decides_the_decimal_mark(save):
    assert read(save("1,234;a\n" * 500 + "0,5;b\n")).X[0, 0] == 1.234


def test_roles_by_name_or_number(save):
    path = save("id,W,y,x\nA,2,+1,5\nB,0.5,-1.0,6\nC,0,1,7\n")
    for options in ({"label": " Y", "weight": "w", "ignore": "id"}, {"label": 3, "weight": "2"}):
        data = read(path, **{"ignore": [1], **options})
        assert (data.X.tolist(), data.weights.tolist()) == ([[5], [6], [7]], [2, 0.5, 0])
        assert (data.labels.tolist(), data.labels.dtype.kind) == ([1, -1, 1], "i")


@pytest.mark.parametrize(
    ("options", "says"),
    [
        ({"label": "z"}, "'x', 'y', 'kind'"),
        ({"label": 0}, "from 1 to 3"),
        ({"weight": 4}, "from 1 to 3"),
        ({"weight": "y"}, "negative"),
        ({"label": 3, "ignore": ["kind"]}, "one role"),
        ({"ignore": [1, 2]}, "no column for a feature"),
        ({"header": False}, "'x'"),
        ({"decimal": ","}, "'1.5'"),
        ({"decimal": ";"}, "no decimal mark"),
        ({"delimiter": "::"}, "one character"),
        ({"format": "arff"}, "no format"),
        ({"format": "libsvm"}, "--format csv"),
        ({"encoding": "klingon"}, "not a text encoding"),
    ],
)
def test_an_option_is_honoured_or_refused(refusal, options, says):
    assert says in refusal(CLEAN, **options).problem


def test_long_whole_labels_stay_apart(save):
    labels = [str(2**53), str(2**53 + 1)]
    assert read(save(f"1,{labels[0]}\n2,{labels[1]}")).labels.tolist() == labels


def test_the_error_survives_pickling(refusal):
    error = refusal(CLEAN.replace(",4,", ",four,"))
    assert str(pickle.loads(pickle.dumps(error))) == str(error)
