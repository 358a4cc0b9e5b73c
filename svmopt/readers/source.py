"""From a path to bytes, and from bytes to lines of text."""

import bz2
import io
import lzma
import os
import re
import zipfile
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import IO

from xopen import xopen

from svmopt.display.words import listing, shown
from svmopt.readers import limits
from svmopt.readers.errors import DataFileError, reported

_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252")
_CONTROLS = [chr(code) for code in (*range(9), *range(14, 32))]
_NO_DATA = re.compile(r'(?i)[\s\[]*(\{\s*"|<(\?xml|!doctype|html)|%PDF-|version https://git-lfs)')
_ARFF = re.compile(r"(?i)(?:\s*+%.*+)*+\s*+@relation\s")
ZIP = b"PK\x03\x04"
_BLOCK = 2**20  # bytes that are read or unpacked at a time


def read_bytes(path: str) -> bytes:
    """Return the content of a file that is plain, compressed, or alone in a zip archive."""
    try:
        with open(path, "rb") as file:
            limits.enforce(os.fstat(file.fileno()).st_size, limits.BYTES, "bytes")
            data = _joined(_blocks(file), "bytes")
    except OSError as error:
        way_out = "Name a file, not a folder, and check its path and permissions."
        raise DataFileError(f"The file cannot be opened: {error.strerror}. {way_out}") from error
    with reported("archive"):
        if data.startswith(ZIP):
            return _unzipped(data)
        if re.match(rb"BZh[1-9]", data):
            return _joined(_streams(data, bz2.BZ2Decompressor))
        if data.startswith(b"\xfd7zXZ\0"):
            return _joined(_streams(data, lzma.LZMADecompressor))
        with xopen(io.BytesIO(data), "rb", threads=0) as file:
            return _joined(_blocks(file))


def _blocks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, _BLOCK), b"")


def _joined(blocks: Iterable[bytes], what: str = "bytes after unpacking") -> bytes:
    """Return the blocks as one, and stop as soon as they pass the limit."""
    kept = io.BytesIO()
    for block in blocks:
        kept.write(block)
        limits.enforce(kept.tell(), limits.BYTES, what)
    return kept.getvalue()


def _streams(
    data: bytes, new_decompressor: Callable[[], bz2.BZ2Decompressor | lzma.LZMADecompressor]
) -> Iterator[bytes]:
    """Yield the content of every stream in a bzip2 or xz file.

    ``bz2.open`` and ``lzma.open`` take a damaged later stream for trailing rubbish, and drop it.
    """
    decompressor = new_decompressor()
    for block in _blocks(io.BytesIO(data)):
        while block := block.lstrip(b"\0") if decompressor.eof else block:  # xz may pad a stream
            if decompressor.eof:
                decompressor = new_decompressor()
            yield decompressor.decompress(block, _BLOCK)
            while not (decompressor.eof or decompressor.needs_input):
                yield decompressor.decompress(b"", _BLOCK)
            block = decompressor.unused_data
    if not decompressor.eof:
        raise EOFError("the last stream has no end")


def _unzipped(data: bytes) -> bytes:
    """Return the one file in a zip archive. A workbook, which is an archive too, stays whole."""
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        size = sum(member.file_size for member in archive.infolist())
        limits.enforce(size, limits.BYTES, "bytes after unpacking")
        names = [name for name in archive.namelist() if not name.endswith(("/", ".DS_Store"))]
        names = [name for name in names if not name.startswith("__MACOSX/")]
        if {"[Content_Types].xml", "mimetype"} & set(names):
            return data
        if len(names) != 1:
            held = listing(names) or "no file"
            raise DataFileError(f"This zip archive holds {held}. Unpack it and name the data file.")
        return archive.read(names[0])


def decode_lines(
    data: bytes, encoding: str | None, training_encoding: str | None, notes: list[str]
) -> list[str]:
    """Return the lines of a text file without their ends; line k is item k - 1.

    With no `encoding`, text that is not Unicode is read in `training_encoding` if there is one.
    """
    text = _decode(data, encoding or _encoding(data, training_encoding, notes))
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Joined files carry a byte-order mark each, and DOS programs end a file with Ctrl-Z.
    text = text.replace("\ufeff", "").removesuffix("\x1a")
    if not text or text.isspace():
        raise DataFileError("The file is empty. Export or copy the data again.")
    if found := [at for control in _CONTROLS if (at := text.find(control)) >= 0]:
        raise DataFileError(
            f"The control character {text[min(found)]!r} shows that this is binary or damaged. "
            "Unpack it, or export the data as CSV. If it is text, pass --encoding.",
            text.count("\n", 0, min(found)) + 1,
        )
    if _NO_DATA.match(text):
        problem = "This is JSON, XML, a web page, a PDF document or a Git LFS pointer, and no table"
        raise DataFileError(f"{problem}. Export the data as CSV, or fetch it.")
    if _ARFF.match(text):
        raise DataFileError("This is an ARFF file of Weka. Export the data as CSV or LIBSVM text.")
    limits.enforce(text.count("\n"), limits.LINES, "lines")
    lines = text.rstrip("\n").split("\n")
    if lines[0].startswith("```") and lines[-1].strip() == "```":
        lines[0] = lines[-1] = ""
        notes.append("Skipped the Markdown code fence around the data.")
    return lines


def _encoding(data: bytes, training_encoding: str | None, notes: list[str]) -> str:
    if data.isascii() and b"\0" not in data:  # most files, which need not wait for the import
        return "utf-8"
    import chardet

    found = chardet.detect(data, include_encodings=_ENCODINGS, max_bytes=len(data) + 1)["encoding"]
    if training_encoding and not (found or "").lower().startswith("utf"):
        notes.append(f"Read as {training_encoding}, as in training. For another: --encoding.")
        return training_encoding
    if found != "Windows-1252":
        return found or "utf-8"
    if not data.decode("utf-8", "ignore").isascii():
        return "utf-8"  # which then fails: reading a mixture would split a class in two
    notes.append("Read as Windows-1252, since it is not UTF-8. If names look wrong: --encoding.")
    return found


def _decode(data: bytes, encoding: str) -> str:
    try:
        return data.decode(encoding)
    except UnicodeDecodeError as error:
        raise DataFileError(
            f"Byte {data[error.start]:#04x} is not {encoding} text, so the file is binary, cut "
            "short or in another encoding. Unpack it, or pass an --encoding such as cp1251.",
            len(data[: error.start + 1].splitlines()),
        ) from error
    except (LookupError, UnicodeError):
        raise DataFileError(
            f"{shown(encoding)} is not a text encoding. Try utf-8 or cp1251."
        ) from None
