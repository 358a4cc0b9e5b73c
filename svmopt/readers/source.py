"""Read a file's bytes, decompress them, and decode them into lines of text."""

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

_UNICODE = ("ascii", "utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32")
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
    """Return an iterator over the bytes of an open file, in blocks of 1 MiB."""
    return iter(partial(file.read, _BLOCK), b"")


def _joined(blocks: Iterable[bytes], what: str = "bytes after unpacking") -> bytes:
    """Concatenate blocks of bytes. Raise DataFileError as soon as they pass the size limit."""
    kept = io.BytesIO()
    for block in blocks:
        kept.write(block)
        limits.enforce(kept.tell(), limits.BYTES, what)
    return kept.getvalue()


def _streams(
    data: bytes, new_decompressor: Callable[[], bz2.BZ2Decompressor | lzma.LZMADecompressor]
) -> Iterator[bytes]:
    """Yield the decompressed bytes of every stream in a bzip2 or xz file, or raise on damage.

    `new_decompressor` makes the decompressor of one stream. xopen cannot do this: ``bz2.open`` and
    ``lzma.open`` silently drop a damaged later stream.
    """
    decompressor = new_decompressor()
    for block in _blocks(io.BytesIO(data)):
        while block:
            if decompressor.eof:
                block = block.lstrip(b"\0")  # xz may pad a stream
                if not block:
                    break
                decompressor = new_decompressor()
            yield decompressor.decompress(block, _BLOCK)
            while not (decompressor.eof or decompressor.needs_input):
                yield decompressor.decompress(b"", _BLOCK)
            block = decompressor.unused_data
    if not decompressor.eof:
        raise DataFileError(
            "This bzip2 or xz archive is cut short or damaged: its compressed data stops before "
            "the end marker. Copy or export it again."
        )


def _unzipped(data: bytes) -> bytes:
    """Return the content of the only file in a zip archive, or `data` if it is a workbook."""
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
    """Return the lines of a text file without their line ends. Line k is item k - 1.

    If `encoding` is None, it is detected among the Unicode encodings and `training_encoding`, which
    is Windows-1252 by default. Raises DataFileError if the text is no table or LIBSVM text.
    """
    if encoding is None:
        encoding = _detect_encoding(data, training_encoding or "cp1252")
        _refuse_mixed_encodings(data, encoding)
        if not encoding.lower().startswith(("ascii", "utf")):
            reason = "as in training" if training_encoding else "since it is not UTF-8"
            notes.append(f"Read as {encoding}, {reason}. If names look wrong: --encoding.")
    text = _decode(data, encoding)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    # Joined files carry a byte-order mark each, and DOS programs end a file with Ctrl-Z.
    text = text.replace("\ufeff", "").removesuffix("\x1a")
    _require_data(text)
    limits.enforce(text.count("\n"), limits.LINES, "lines")
    lines = text.rstrip("\n").split("\n")
    if lines[0].startswith("```") and lines[-1].strip() == "```":
        lines[0] = lines[-1] = ""
        notes.append("Skipped the Markdown code fence around the data.")
    return lines


def _require_data(text: str) -> None:
    """Raise DataFileError if decoded text is empty, binary or in a format that is not read."""
    if not text or text.isspace():
        raise DataFileError("The file is empty. Export or copy the data again.")
    positions = [text.find(control) for control in _CONTROLS if control in text]
    if positions:
        first = min(positions)
        raise DataFileError(
            f"The control character {text[first]!r} shows that this is binary or damaged. "
            "Unpack it, or export the data as CSV. If it is text, pass --encoding.",
            text.count("\n", 0, first) + 1,
        )
    if _NO_DATA.match(text):
        problem = "This is JSON, XML, a web page, a PDF document or a Git LFS pointer, and no table"
        raise DataFileError(f"{problem}. Export the data as CSV, or download the real file.")
    if _ARFF.match(text):
        raise DataFileError("This is an ARFF file of Weka. Export the data as CSV or LIBSVM text.")


def _detect_encoding(data: bytes, legacy_encoding: str) -> str:
    """Return the encoding that chardet chooses among Unicode and `legacy_encoding`."""
    import chardet

    try:
        encoding = chardet.detect(
            data,
            include_encodings=(*_UNICODE, legacy_encoding),
            no_match_encoding=legacy_encoding,
            max_bytes=len(data) + 1,
        )["encoding"]
    except ValueError:
        raise DataFileError(
            f"The training file was in {shown(legacy_encoding)}, which cannot be detected. "
            "Give this file's encoding with --encoding."
        ) from None
    if encoding is None:
        raise DataFileError(
            "The file is binary, damaged or cut short. Unpack it, or export the data as CSV. "
            "If it is text, pass --encoding."
        )
    return encoding


def _decode(data: bytes, encoding: str) -> str:
    """Return `data` as text. Raise DataFileError for an unknown encoding or an invalid byte."""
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


def _refuse_mixed_encodings(data: bytes, encoding: str) -> None:
    """Raise DataFileError if a file in Windows-1252 also holds UTF-8 characters.

    Reading it would split a class in two, as café and cafÃ©.
    """
    if encoding == "Windows-1252" and not data.decode("utf-8", "ignore").isascii():
        before_error = data.decode("utf-8", "replace").partition("\ufffd")[0]
        raise DataFileError(
            "This line is not UTF-8, but other parts of the file are. Save all of it in one "
            "encoding, or pass an --encoding such as cp1251.",
            before_error.count("\n") + 1,
        )
