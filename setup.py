"""Builds the compiled core. Everything else is in pyproject.toml."""

import sys
import zlib
from pathlib import Path

from setuptools import Extension, setup

FLAGS = [
    "-O3",
    "-g0",
    "-fno-trapping-math",  # without these two, the SMO and exp loops do not vectorise
    "-fno-math-errno",
    "-ffp-contract=off",  # error-free sums need each operation rounded as it is written
    "--param=unroll-jam-max-unroll=0",  # GCC would move sums out of the registers; Clang ignores it
    "-Wno-attributes",
]
SOURCES = sorted(Path("svmopt/_core").glob("*.p[xy][ix]"))

core = Extension(
    "svmopt._core.compiled",
    ["svmopt/_core/compiled.pyx"],
    depends=[path.as_posix() for path in SOURCES],
    define_macros=[("SVMOPT_CHECKSUM", f"{zlib.crc32(b''.join(map(Path.read_bytes, SOURCES)))}u")],
    extra_compile_args=[] if sys.platform == "win32" else FLAGS,
    optional=True,  # with no C compiler, svmopt runs on the NumPy definitions
)
setup(ext_modules=[core])
