"""Model files on disk: written whole or not at all, and read with every doubt reported."""

import errno
import json
import os
import re
import secrets
import shutil
import tempfile
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NoReturn, TypeAlias, TypeVar

from svmopt.display.words import clipped, listing, printable, shown
from svmopt.storage.digests import checksum
from svmopt.storage.values import Member

FilePath: TypeAlias = str | os.PathLike[str]
_Model = TypeVar("_Model")

FORMAT, VERSION = "svmopt-model", 2
#: The names that a file may list under "requires", each of which changes what its members mean.
EXTENSIONS = frozenset({"encoding", "dates", "spellings", "voting"})
_HEAD = 4096  # bytes that tell what kind of file this is
_FIRST_KEYS = {"svm_type": "LIBSVM", "solver_type": "LIBLINEAR"}
_RESTORE = "Copy it again, or train the model again."


def read(path: FilePath, decode: Callable[[dict[str, Any]], _Model]) -> _Model:
    """Return what `decode` makes of a sound file. Its ValueError is reported as damage."""
    document = _parse(path)
    path = printable(os.fspath(path))
    version = document.get("version")
    if type(version) is int and version > VERSION:
        raise ValueError(
            f"{path} is a model file of version {shown(version)}, and this svmopt reads up to "
            f"version {VERSION}. Upgrade svmopt to read the newer format."
        )
    try:
        if document.pop("checksum", None) != checksum(document):
            raise ValueError("its content does not match its checksum")
        if type(version) is not int or version < 1:
            raise ValueError(f"version must be an integer from 1, not {shown(version)}")
        needs = Member(document, "")["requires"].items({str}, None, "names") if version > 1 else []
        if not (unknown := sorted(set(needs) - EXTENSIONS)):
            return decode(document)
    except (ValueError, RecursionError) as error:
        raise _damaged(path, str(error).rstrip(".")) from None
    raise ValueError(
        f"{path} is a model file that uses {listing(unknown)}, which this svmopt does not know. "
        "Upgrade svmopt to read the newer format."
    )


def write(members: dict[str, Any], path: FilePath) -> None:
    """Write a model's members so that `path` holds its old content or the whole of the new."""
    document = {"format": FORMAT} | members
    document["checksum"] = checksum(document)
    write_text(_layout(document), path)


def write_text(text: str, path: FilePath) -> None:
    """Write ASCII text and a last line end, whole or not at all."""
    content = f"{text}\n".encode("ascii")
    with _naming(path):
        if target := _target(path):
            _replace(target, content)
        else:
            Path(path).write_bytes(content)


def require_writable(path: FilePath) -> None:
    """Raise the OSError that `write` would, and leave nothing behind."""
    with _naming(path):
        if target := _target(path):
            tempfile.TemporaryFile(dir=target.parent).close()


def is_model(path: FilePath) -> bool:
    """Return whether `path` is a regular file that begins as an svmopt model does, sound or not."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        head = _text(file.read(_HEAD))
        if not head.startswith("{"):
            return False
        # A tool that sorts the keys moves the name of the format past the first bytes.
        if head.lstrip("{ \r\n\t").startswith('"checksum"'):
            file.seek(0)
            head = _text(file.read())
    return bool(re.search(rf'"format"\s*:\s*"{FORMAT}"', head))


def other_library(path: FilePath) -> str | None:
    """Return "LIBSVM" or "LIBLINEAR" if `path` is a regular file that begins as its models do."""
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        return _library(_text(file.read(_HEAD)))


def _library(head: str) -> str | None:
    return next((name for key, name in _FIRST_KEYS.items() if head.startswith(key)), None)


@contextmanager
def _naming(path: FilePath) -> Iterator[None]:
    """Make an OSError name the file that was asked for, and not its draft."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _target(path: FilePath) -> Path | None:
    """Return the file behind any link, or None for a device or a pipe, which a rename destroys."""
    if os.path.isdir(path) or not os.path.basename(path):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    is_special = os.path.exists(path) and not os.path.isfile(path)
    return None if is_special else Path(os.path.realpath(path))


def _replace(target: Path, content: bytes) -> None:
    """Write a draft beside `target`, and rename it. One `try` spans the draft's whole life."""
    draft = target.with_name(f".svmopt-{secrets.token_hex(8)}.tmp")
    try:
        with draft.open("xb") as file:
            if target.exists():
                shutil.copymode(target, draft)
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except BaseException:
        for _ in range(2):  # a second Ctrl-C, or a scanner that holds the file, can foil one try
            with suppress(OSError, KeyboardInterrupt):
                draft.unlink()
        if os.path.exists(draft):
            warnings.warn(f"The draft {draft} cannot be removed. Delete it.", stacklevel=1)
        raise


def _layout(value: Any, indent: str = "") -> str:
    """Return JSON with a line for each member, and each array of plain values on one line."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return f"[{', '.join(_layout(item, indent) for item in value)}]"
    if not (isinstance(value, dict) and value):
        return json.dumps(value, allow_nan=False, separators=(",", ":"))
    inner = indent + "  "
    members = (f"{inner}{json.dumps(key)}: {_layout(item, inner)}" for key, item in value.items())
    return "{\n" + ",\n".join(members) + f"\n{indent}}}"


def _parse(source: FilePath) -> dict[str, Any]:
    path = printable(os.fspath(source))
    with open(source, "rb") as file:
        data = file.read(_HEAD)
        head = _text(data)
        if not head.startswith("{"):  # a large data file need not be read to its end
            raise _foreign(path, head)
        data += file.read()
    try:
        document = json.loads(data, parse_constant=_refuse_constant, object_pairs_hook=_object)
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise _damaged(path, f"it is cut short or is not valid JSON at {place}") from None
    except (ValueError, RecursionError) as error:
        raise _damaged(path, str(error)) from None
    if document.get("format") != FORMAT:
        raise _foreign(path, head)
    return document


def _text(head: bytes) -> str:
    return head.decode(json.detect_encoding(head), "replace").lstrip()


def _object(members: list[tuple[str, Any]]) -> dict[str, Any]:
    result = dict(members)
    if len(result) < len(members):
        raise ValueError("an object has two members of one name")
    return result


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"it holds {name}")


def _damaged(path: str, reason: str) -> ValueError:
    return ValueError(f"The model file {path} is damaged: {clipped(reason, 200)}. {_RESTORE}")


def _foreign(path: str, head: str) -> ValueError:
    if library := _library(head):
        hint = f"It is a {library} model, which svmopt check or svmopt.audit can judge."
    elif f'"{FORMAT}"' in head and not head.startswith("{"):
        hint = "It holds one after other text: remove whatever is outside the braces."
    elif not head:
        hint = f"It is empty. {_RESTORE}"
    elif re.search(r"\d[,;:\t ]\s*[-+.\d]", head) and not head.startswith("{"):
        hint = "It looks like data: name the model first, and then the data."
    else:
        hint = "Name a file that svmopt fit or Solution.save wrote."
    return ValueError(f"{path} is not an svmopt model file. {hint}")
