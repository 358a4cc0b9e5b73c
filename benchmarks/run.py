"""Measure everything in docs/reference/benchmarks.md, and write its tables and plot.

Usage: python benchmarks/run.py DATA_FOLDER [SECTION[:PART] ...] [--max-rows N]
"""

import argparse
import platform
import sys
from importlib import metadata
from pathlib import Path

import builders
import calls
import certificates
import chunks
import derivations
import exact
import fits
import peers
import readers
import relatives
import resources
import selection
import targets
import work_precision
from datasets import Source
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


#: The sections whose parts can be run alone. Each is a module with `PARTS` and `measure`.
DIVIDED = {"targets": targets, "calls": calls, "derive": derivations}
#: The others, by the name of their place in the docs: a function from the data folder to text.
SECTIONS = {
    "machine": lambda folder: machine(),
    "linear": peers.linear,
    "rbf": peers.rbf,
    "text": fits.text,
    "constant": fits.constant,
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


def measure(name: str, source: Source) -> str:
    """Return the Markdown of a section, or of one part of it if `name` is "section:part"."""
    if name in SECTIONS:
        return SECTIONS[name](source.folder)
    section, _, part = name.partition(":")
    module = DIVIDED[section]
    return module.measure(source, [part] if part else list(module.PARTS))


def main() -> None:
    """Measure the chosen sections and print their tables. Write each whole one to the docs."""
    sections = [*DIVIDED, *SECTIONS]
    parts = [f"{name}:{part}" for name, module in DIVIDED.items() for part in module.PARTS]
    choices = ", ".join(sections + parts)
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("folder", type=Path, help="holds the data sets")
    parser.add_argument("sections", nargs="*", help=f"by default all: {choices}")
    parser.add_argument(
        "--max-rows",
        type=int,
        default=sys.maxsize,
        help=f"try {', '.join(DIVIDED)} on so few rows, and write nothing",
    )
    arguments = parser.parse_args()
    chosen = arguments.sections or sections
    unknown = set(chosen) - {*sections, *parts}
    if unknown:
        parser.error(f"no section {', '.join(sorted(unknown))}; choose from {choices}")
    is_trial = arguments.max_rows < sys.maxsize
    if is_trial and SECTIONS.keys() & chosen:
        parser.error(f"--max-rows applies only to {', '.join(DIVIDED)}")
    for name in chosen:
        text = measure(name, Source(arguments.folder, arguments.max_rows))
        print(f"## {name}\n\n{text}\n", flush=True)
        if name in sections and not is_trial:
            publish(name, text)
    if {"linear", "rbf"} <= set(chosen):
        draw(peers.speedups)


if __name__ == "__main__":
    main()
