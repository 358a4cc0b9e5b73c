"""Readers for tables (CSV, TSV) and LIBSVM text, as people really save them."""

from svmopt.readers.dataset import Dataset, Layout
from svmopt.readers.errors import DataFileError
from svmopt.readers.features import Features
from svmopt.readers.reading import read, read_like

__all__ = ["DataFileError", "Dataset", "Features", "Layout", "read", "read_like"]
