"""Compression, encodings, files that are not data, and the limits."""

import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import pytest

from svmopt.readers import DataFileError, limits, read

TEXT = "größe,y\n1,café\n2,thé\n"


def zipped(data, names=("data.csv",)):
    """Return a zip archive that holds `data` under each of the names."""
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name in names:
            archive.writestr(name, data)
    return buffer.getvalue()


PACKERS = [gzip.compress, bz2.compress, lzma.compress, zipped]
ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "cp1252"]


@pytest.mark.parametrize("pack", [bytes, *PACKERS])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_packing_and_encoding_are_found(save, pack, encoding):
    data = read(save(pack(TEXT.encode(encoding))))
    assert (data.feature_names, data.labels.tolist()) == (("größe",), ["café", "thé"])


def test_a_named_encoding(save):
    path = save("1,кот\n2,пёс\n".encode("cp1251"))
    assert "--encoding" in read(path).notes[0]
    assert read(path, encoding="cp1251").labels.tolist() == ["кот", "пёс"]


def test_mixed_encodings_are_refused(refusal):
    assert refusal(TEXT.encode() + "3,café\n".encode("cp1252")).line == 4


def test_what_macos_adds_to_a_zip_is_no_second_file(save):
    assert len(read(save(zipped(TEXT, ["d/", "d/a.csv", "__MACOSX/d/._a.csv"]))).X) == 2


@pytest.mark.parametrize("pack", PACKERS)
def test_every_truncation_is_refused(refusal, pack):
    packed = pack(TEXT.encode())
    for end in range(10, len(packed)):
        assert "cut short" in refusal(packed[:end]).problem


@pytest.mark.parametrize("pack", PACKERS[:3])
def test_every_stream_is_read_to_its_end(save, refusal, pack):
    first, second = pack(b"1,a\n"), pack(b"2,b\n")
    assert read(save(first + second)).X.tolist() == [[1], [2]]
    assert "cut short" in refusal(first + second[:-5]).problem


@pytest.mark.parametrize(
    ("content", "says"),
    [
        (b"", "empty"),
        (b"\xef\xbb\xbf \r\n", "empty"),
        (gzip.compress(b""), "empty"),
        (b"x,y,label\n", "only names"),
        (zipped("", ["[Content_Types].xml", "xl/workbook.xml"]), "spreadsheet"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", "spreadsheet"),
        (zipped(TEXT, ["a.csv", "b.csv"]), "'a.csv', 'b.csv'"),
        (gzip.compress(tarfile.TarInfo("a.csv").tobuf()), "Unpack it"),
        (gzip.compress(gzip.compress(b"1,a")), "Unpack it"),
        (b'{\n "version": 1}', "JSON"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:ab\nsize 12", "Git LFS"),
        (b"<!DOCTYPE html>", "web page"),
        (b"\x89PNG\r\n\x1a\n\0\0", "binary"),
        (b"1,a\n2,b\n\0\0\0\0", "damaged"),
        (b"1,a\n" * 200 + b"\0", "line 201"),
        (TEXT.encode("utf-16")[:-1], "cut short"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_not_data_is_named(refusal, content, says):
    assert says in str(refusal(content))


def test_a_folder_or_no_file(tmp_path):
    with pytest.raises(DataFileError, match="folder"):
        read(tmp_path)
    with pytest.raises(DataFileError, match="absent: The file cannot be opened"):
        read(tmp_path / "absent")


@pytest.mark.parametrize(
    ("limit", "size", "text"),
    [
        ("BYTES", 12, "1,2,a\n3,4,b\n"),
        ("LINES", 2, "1,2,a\n3,4,b\n"),
        ("CELLS", 6, "1,2,a\n3,4,b\n"),
        ("COLUMNS", 3, "1,2,a\n3,4,b\n"),
        ("CELLS", 3, "1 1:1 2:1\n2 1:1\n"),
        ("INDEX", 9, "1 9:1\n2 1:1\n"),
    ],
)
def test_a_limit_is_exact(save, refusal, monkeypatch, limit, size, text):
    monkeypatch.setattr(limits, limit, size)
    assert read(save(text)).X.shape[0] == 2
    monkeypatch.setattr(limits, limit, size - 1)
    assert "limit" in refusal(text).problem


@pytest.mark.parametrize("pack", [*PACKERS[:2], lambda data: lzma.compress(data, preset=0), zipped])
def test_a_bomb_is_stopped_at_the_limit(refusal, monkeypatch, pack):
    monkeypatch.setattr(limits, "BYTES", 2**21)
    assert "after unpacking" in refusal(pack(b"1" * 2**23)).problem
