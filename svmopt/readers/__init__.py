"""Readers for tables (CSV, TSV) and LIBSVM text, as people really save them."""

from svmopt.readers.dataset import Dataset, Layout
from svmopt.readers.errors import DataFileError
from svmopt.readers.reading import read, read_like

__all__ = ["DataFileError", "Dataset", "Layout", "read", "read_like"]
