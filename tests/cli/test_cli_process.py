"""What only a real process shows: its imports, its streams and its signals."""

import json
import os
import signal
import subprocess
import sys

import pytest

from svmopt import SVM, Solution

SVMOPT = [sys.executable, "-m", "svmopt"]
posix = pytest.mark.skipif(os.name != "posix", reason="pipes, terminals and signals")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """Work in a folder that holds a model, its training file and two new rows."""
    monkeypatch.chdir(tmp_path)
    svm = SVM([[3, 3], [4, 3], [1, 1]], ["[red]sí", "[red]sí", "[/no]"])
    Solution(svm, alpha=[0.25, 0, 0.25], b=-2).save("m")
    (tmp_path / "new.csv").write_text("5,5\n0,0\n")
    (tmp_path / "train.csv").write_bytes("3,3,[red]sí\n4,3,[red]sí\n1,1,[/no]\n".encode())


def run(*command, **environment):
    """Run a program with extra environment variables, and return its captured output."""
    return subprocess.run(command, capture_output=True, env=os.environ | environment, check=True)


def test_predict_loads_no_solver_and_survives_an_ascii_terminal():
    options = {"PYTHONPROFILEIMPORTTIME": "1", "PYTHONIOENCODING": "ascii"}
    result = run(*SVMOPT, "predict", "m", "new.csv", **options)
    assert result.stdout.split() == [rb"[red]s\xed", b"[/no]"]
    assert b"is escaped" in result.stderr
    loaded = {line.split("|")[-1].strip() for line in result.stderr.decode().splitlines()}
    assert "numpy" in loaded
    assert not loaded & {"cvxpy", "svmopt.solvers", "sklearn", "rich", "pandas"}


@posix
def test_what_a_solver_prints_cannot_spoil_the_json():
    script = """if True:
        import ctypes, sys
        from svmopt.cli import main, predict
        quiet = predict.run
        def noisy(args):
            print("from Python")
            ctypes.CDLL(None).printf(b"from C")
            return quiet(args)
        predict.run = noisy
        sys.exit(main())
    """
    result = run(sys.executable, "-c", script, "predict", "m", "new.csv", "--json")
    assert json.loads(result.stdout)["labels"] == ["[red]sí", "[/no]"]
    assert b"from Python" in result.stderr
    assert b"from C" in result.stderr


@posix
def test_a_closed_pipe_ends_quietly():
    reader, writer = os.pipe()
    os.close(reader)
    command = [*SVMOPT, "predict", "m", "new.csv"]
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE)
    os.close(writer)
    assert result.returncode == 141
    assert b"Error" not in result.stderr


@posix
def test_ctrl_c_leaves_no_traceback_and_no_file():
    os.mkfifo("slow.csv")
    process = subprocess.Popen(
        [*SVMOPT, "fit", "slow.csv", "-o", "out"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a runner may ignore it
    )
    with open("slow.csv", "w"):  # returns once the command is reading
        process.send_signal(signal.SIGINT)
    assert process.communicate()[1].strip() == b"interrupted"
    assert process.returncode == 130
    assert sorted(os.listdir()) == ["m", "new.csv", "slow.csv", "train.csv"]


@posix
def test_a_terminal_gets_colour_and_labels_are_not_markup():
    screen, terminal = os.openpty()
    command = [*SVMOPT, "fit", "train.csv", "-o", "out", "--solver", "clarabel"]
    environment = os.environ | {"TERM": "xterm", "NO_COLOR": "", "PYTHONIOENCODING": "utf-8"}
    subprocess.run(command, stdout=terminal, env=environment, check=True)
    shown = b""
    while b"Saved" not in shown:
        shown += os.read(screen, 4096)
    os.close(screen)
    os.close(terminal)
    for part in ("'[red]sí'", "'[/no]'", "\x1b[32mok"):
        assert part in shown.decode()
