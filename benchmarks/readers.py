"""The file readers against scikit-learn's, and at ten times the rows."""

import tempfile
from functools import partial
from pathlib import Path

from datasets import open_data
from measuring import peak_bytes, table, three_digits, time_tasks
from sklearn.datasets import load_svmlight_file

from svmopt.readers import read

FILES = {
    "a9a (LIBSVM)": "a9a",
    "magic04 (CSV)": "magic04.data",
    "adult (CSV with text and gaps)": "adult-train.csv",
}


def measure(folder: Path) -> str:
    """Return a table of each reader's speed, and of how its time and memory grow with the file."""
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        once = Path(scratch, "once")
        tenfold = Path(scratch, "tenfold")
        for name, source in FILES.items():
            with open_data(folder, source) as file:
                text = file.read().rstrip() + b"\n"
            once.write_bytes(text)
            tenfold.write_bytes(text * 10)
            tasks = {"once": partial(read, once), "tenfold": partial(read, tenfold)}
            if source == "a9a":
                if (read(once).X - load_svmlight_file(once)[0]).count_nonzero():
                    raise SystemExit("The two readers disagree on a9a.")
                tasks["peer"] = partial(load_svmlight_file, once)
            times = {task: timing.seconds for task, timing in time_tasks(tasks).items()}
            against = three_digits(times["once"] / times["peer"]) if "peer" in times else ""
            memory = peak_bytes(tasks["tenfold"]) / peak_bytes(tasks["once"])
            rows.append(
                [
                    name,
                    against,
                    three_digits(times["tenfold"] / times["once"]),
                    three_digits(memory),
                ]
            )
    growth = ["Time at 10× the rows", "Memory at 10× the rows"]
    return table(["File", "Time over `load_svmlight_file`'s", *growth], rows)
