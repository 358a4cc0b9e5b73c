"""Speed and memory of the file readers, as ratios within one run.

Usage: python benchmarks/readers.py DATA_FOLDER

The folder holds a9a.xz and magic04.data.xz. Both are unpacked first, so that the figures
are those of parsing.
"""

import argparse
import lzma
import tempfile
import timeit
import tracemalloc
from collections.abc import Callable
from functools import partial
from pathlib import Path

from sklearn.datasets import load_svmlight_file

from svmopt.readers import read


def best_seconds(*tasks: Callable[[], object], repeats: int = 5) -> list[float]:
    """Return each task's best time. They take turns, so that a busy spell hits them all."""
    rounds = [[timeit.timeit(task, number=1) for task in tasks] for _ in range(repeats)]
    return [min(times) for times in zip(*rounds, strict=True)]


def peak_bytes(path: Path) -> int:
    """Return the most memory that Python and NumPy hold while the file is read."""
    tracemalloc.start()
    try:
        read(path)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def measure(folder: str | Path) -> dict[str, float]:
    """Return each ratio under its description."""
    ratios = {}
    with tempfile.TemporaryDirectory() as scratch:
        once, tenfold = Path(scratch, "once"), Path(scratch, "tenfold")
        for name, source in (("LIBSVM (a9a)", "a9a.xz"), ("CSV (magic04)", "magic04.data.xz")):
            text = lzma.decompress(Path(folder, source).read_bytes()).rstrip() + b"\n"
            once.write_bytes(text)
            tenfold.write_bytes(text * 10)
            if source == "a9a.xz":
                if (read(once).X - load_svmlight_file(once)[0]).count_nonzero():
                    raise RuntimeError("The two readers disagree on a9a.")
                ours, theirs = best_seconds(partial(read, once), partial(load_svmlight_file, once))
                ratios[f"{name}: time over scikit-learn's `load_svmlight_file`"] = ours / theirs
            small, large = best_seconds(partial(read, once), partial(read, tenfold), repeats=3)
            ratios[f"{name}: time at 10x rows over 1x"] = large / small
            memory = peak_bytes(tenfold) / peak_bytes(once)
            ratios[f"{name}: peak memory at 10x rows over 1x"] = memory
    return ratios


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure the file readers.")
    parser.add_argument("folder", type=Path, help="holds a9a.xz and magic04.data.xz")
    ratios = measure(parser.parse_args().folder)
    print("| Measure | Ratio |\n| --- | ---: |")
    for name, ratio in ratios.items():
        print(f"| {name} | {ratio:.2f} |")


if __name__ == "__main__":
    main()
