"""Measure everything in docs/reference/benchmarks.md, and write its tables and plot.

Usage: python benchmarks/run.py DATA_FOLDER [SECTION ...]
"""

import argparse
import platform
from importlib import metadata
from pathlib import Path

import builders
import certificates
import chunks
import exact
import fits
import peers
import readers
import relatives
import resources
import selection
import work_precision
from matplotlib.figure import Figure
from measuring import DOCS, publish

from svmopt._core.threads import thread_count

PACKAGES = [
    "numpy",
    "scipy",
    "cvxpy",
    "clarabel",
    "dask",
    "liquidSVM",
    "piqp",
    "rehline",
    "scikit-learn",
    "scikit-learn-intelex",
]


def machine() -> str:
    """Return a sentence that names the processor, and the versions of Python and the libraries."""
    processor = platform.processor() or platform.machine()
    cpuinfo = Path("/proc/cpuinfo")
    text = cpuinfo.read_text() if cpuinfo.exists() else ""
    if "model name" in text:
        processor = text.split("model name")[1].splitlines()[0].strip("\t :")
    installed = {found.name: found.version for found in metadata.distributions()}
    versions = ", ".join(f"{name} {installed[name]}" for name in PACKAGES if name in installed)
    python = platform.python_version()
    return f"Measured on {thread_count()} cores ({processor}), with Python {python}, {versions}."


#: By the name of its place in the docs: a function from the data folder to Markdown.
SECTIONS = {
    "machine": lambda folder: machine(),
    "linear": peers.linear,
    "rbf": peers.rbf,
    "range": fits.rbf_range,
    "classes": fits.classes,
    "text": fits.text,
    "constant": fits.constant,
    "small": fits.small_linear,
    "slow": fits.slow_cases,
    "grid": selection.grid,
    "leave-one-out": selection.leave_one_out,
    "path": selection.path,
    "exponents": peers.exponents,
    "work-precision": work_precision.measure,
    "relatives": relatives.measure,
    "growth": resources.growth,
    "cache": resources.cache,
    "search-memory": resources.search,
    "dask": chunks.measure,
    "dask-agreement": chunks.agreement,
    "start": resources.start,
    "builders": builders.measure,
    "certificates": certificates.measure,
    "recheck": certificates.rechecking,
    "readers": readers.measure,
    "exact": lambda folder: f"{exact.measure(folder)}\n\n{machine()}",
}


def draw(speedups: list[tuple[str, str, str, float]]) -> None:
    """Save a plot of each other solver's time divided by ours, from `peers.speedups`."""
    figure = Figure(figsize=(10, 4), layout="constrained")
    for ax, workload in zip(figure.subplots(1, 2), ("Linear", "RBF"), strict=True):
        points = [(name, peer, ratio) for kind, name, peer, ratio in speedups if kind == workload]
        names = list(dict.fromkeys(name for name, _, _ in points))
        others = dict.fromkeys(peer for _, peer, _ in points)
        for peer, marker, colour in zip(others, "os", ("#0072B2", "#D55E00"), strict=False):
            xy = [(ratio, names.index(name)) for name, other, ratio in points if other == peer]
            ax.plot(*zip(*xy, strict=True), marker, color=colour, label=peer)
        ax.axvline(1, color="black", linewidth=0.8)
        ax.set(xscale="log", xlabel="peer's time / svmopt's time", title=f"{workload} kernel")
        ax.set_yticks(range(len(names)), names)
        ax.xaxis.set_major_formatter("{x:g}×")
        ax.invert_yaxis()
        ax.grid(color="0.9")
        ax.legend(loc="upper center", bbox_to_anchor=(0.5, -0.16), ncols=2, frameon=False)
    figure.savefig(DOCS / "images" / "speed.png", dpi=90, metadata={"Software": None})


def main() -> None:
    """Measure the chosen sections, print their tables, and write them to the docs."""
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="holds the data sets")
    parser.add_argument("sections", nargs="*", help=f"by default all: {', '.join(SECTIONS)}")
    arguments = parser.parse_args()
    unknown = set(arguments.sections) - SECTIONS.keys()
    if unknown:
        parser.error(f"no section {', '.join(sorted(unknown))}; choose from {', '.join(SECTIONS)}")
    chosen = arguments.sections or list(SECTIONS)
    for name in chosen:
        text = SECTIONS[name](arguments.folder)
        print(f"## {name}\n\n{text}\n", flush=True)
        publish(name, text)
    if {"linear", "rbf"} <= set(chosen):
        draw(peers.speedups)


if __name__ == "__main__":
    main()
