"""The file readers against scikit-learn's, and at ten times the rows."""

import tempfile
from functools import partial
from pathlib import Path

from datasets import opened
from measuring import figure, peak_bytes, race, table
from sklearn.datasets import load_svmlight_file

from svmopt.readers import read

FILES = {
    "a9a (LIBSVM)": "a9a",
    "magic04 (CSV)": "magic04.data",
    "adult (CSV with text and gaps)": "adult-train.csv",
}


def measure(folder):
    rows = []
    with tempfile.TemporaryDirectory() as scratch:
        once, tenfold = Path(scratch, "once"), Path(scratch, "tenfold")
        for name, source in FILES.items():
            with opened(folder, source) as file:
                text = file.read().rstrip() + b"\n"
            once.write_bytes(text)
            tenfold.write_bytes(text * 10)
            tasks = {"once": partial(read, once), "tenfold": partial(read, tenfold)}
            if source == "a9a":
                if (read(once).X - load_svmlight_file(once)[0]).count_nonzero():
                    raise SystemExit("The two readers disagree on a9a.")
                tasks["peer"] = partial(load_svmlight_file, once)
            times = {task: result[0] for task, result in race(tasks).items()}
            against = figure(times["once"] / times["peer"]) if "peer" in times else ""
            memory = peak_bytes(tasks["tenfold"]) / peak_bytes(tasks["once"])
            rows.append([name, against, figure(times["tenfold"] / times["once"]), figure(memory)])
    growth = ["Time at 10× the rows", "Memory at 10× the rows"]
    return table(["File", "Time over `load_svmlight_file`'s", *growth], rows)
