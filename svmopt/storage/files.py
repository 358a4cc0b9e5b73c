"""svmopt's JSON model files on disk: writing them atomically, and checking them on reading."""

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
from svmopt.storage.values import JsonObject, Member

FilePath: TypeAlias = str | os.PathLike[str]
_Model = TypeVar("_Model")

FORMAT = "svmopt-model"
VERSION = 2
#: The names that a file may list under "requires", each of which changes what its members mean.
EXTENSIONS = frozenset({"encoding", "dates", "spellings", "voting", "expansion"})
_HEAD = 4096  # bytes that tell what kind of file this is
_FIRST_KEYS = {"svm_type": "LIBSVM", "solver_type": "LIBLINEAR"}
_RESTORE = "Copy it again, or train the model again."


def read(path: FilePath, decode: Callable[[JsonObject], _Model]) -> _Model:
    """Parse a model file, check its version and checksum, and return ``decode(document)``.

    A ValueError from `decode` is reported as damage to the file.
    """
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
            raise ValueError(f"version must be an integer of at least 1, not {shown(version)}")
        needs = Member(document, "")["requires"].items({str}, None, "names") if version > 1 else []
        unknown = sorted(set(needs) - EXTENSIONS)
        if not unknown:
            return decode(document)
    except (ValueError, RecursionError) as error:
        raise _damaged(path, str(error).rstrip(".")) from None
    raise ValueError(
        f"{path} is a model file that uses {listing(unknown)}, which this svmopt does not know. "
        "Upgrade svmopt to read the newer format."
    )


def write(members: JsonObject, path: FilePath) -> None:
    """Write a model file of these members, adding its format and checksum, atomically."""
    document = {"format": FORMAT} | members
    document["checksum"] = checksum(document)
    write_text(_format_json(document), path)


def write_text(text: str, path: FilePath) -> None:
    """Write ASCII text and a final newline, so that `path` changes whole or not at all."""
    content = f"{text}\n".encode("ascii")
    with _errors_naming(path):
        target = _file_to_replace(path)
        if target is not None:
            _replace_atomically(target, content)
        else:
            Path(path).write_bytes(content)


def require_writable(path: FilePath) -> None:
    """Raise the OSError that writing to `path` would raise, without changing any file."""
    with _errors_naming(path):
        target = _file_to_replace(path)
        if target is not None:
            tempfile.TemporaryFile(dir=target.parent).close()


def is_model(path: FilePath) -> bool:
    """Return whether `path` is a regular file that starts like an svmopt model file."""
    if not os.path.isfile(path):
        return False
    with open(path, "rb") as file:
        head = _decode_head(file.read(_HEAD))
        if not head.startswith("{"):
            return False
        # A tool that sorts the keys moves the name of the format past the first bytes.
        if head.lstrip("{ \r\n\t").startswith('"checksum"'):
            file.seek(0)
            head = _decode_head(file.read())
    return bool(re.search(rf'"format"\s*:\s*"{FORMAT}"', head))


def other_library(path: FilePath) -> str | None:
    """Return "LIBSVM" or "LIBLINEAR" if `path` is a regular file that begins as its models do."""
    if not os.path.isfile(path):
        return None
    with open(path, "rb") as file:
        return _library_of(_decode_head(file.read(_HEAD)))


def _library_of(head: str) -> str | None:
    """Return "LIBSVM" or "LIBLINEAR" if the text `head` starts like its model files, or None."""
    return next((name for key, name in _FIRST_KEYS.items() if head.startswith(key)), None)


@contextmanager
def _errors_naming(path: FilePath) -> Iterator[None]:
    """Make any OSError in the block name `path`, and not the temporary file beside it."""
    try:
        yield
    except OSError as error:
        raise OSError(error.errno, error.strerror, os.fspath(path)) from None


def _file_to_replace(path: FilePath) -> Path | None:
    """Return `path` with links resolved, or None for a device or a pipe.

    A rename would destroy those. Raise OSError for a directory or a read-only file.
    """
    if os.path.isdir(path) or not os.path.basename(path):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if os.path.exists(path) and not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES))
    is_special = os.path.exists(path) and not os.path.isfile(path)
    return None if is_special else Path(os.path.realpath(path))


def _replace_atomically(target: Path, content: bytes) -> None:
    """Write `content` to a temporary file beside `target`, and rename it over `target`.

    The temporary file is removed after any failure, Ctrl-C included.
    """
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


def _format_json(value: Any, indent: str = "") -> str:
    """Return JSON with a line for each member, and each array of plain values on one line."""
    if isinstance(value, list) and value and isinstance(value[0], dict):
        return f"[{', '.join(_format_json(item, indent) for item in value)}]"
    if not (isinstance(value, dict) and value):
        return json.dumps(value, allow_nan=False, separators=(",", ":"))
    inner = indent + "  "
    members = (
        f"{inner}{json.dumps(key)}: {_format_json(item, inner)}" for key, item in value.items()
    )
    return "{\n" + ",\n".join(members) + f"\n{indent}}}"


def _parse(source: FilePath) -> JsonObject:
    """Return the JSON object in a model file. Raise ValueError if it is damaged or is no model."""
    path = printable(os.fspath(source))
    with open(source, "rb") as file:
        data = file.read(_HEAD)
        head = _decode_head(data)
        if not head.startswith("{"):  # a large data file need not be read to its end
            raise _not_a_model(path, head)
        data += file.read()
    try:
        document = json.loads(
            data, parse_constant=_refuse_constant, object_pairs_hook=_unique_members
        )
    except json.JSONDecodeError as error:
        place = f"line {error.lineno}, column {error.colno}"
        raise _damaged(path, f"it is cut short or is not valid JSON at {place}") from None
    except (ValueError, RecursionError) as error:
        raise _damaged(path, str(error)) from None
    if document.get("format") != FORMAT:
        raise _not_a_model(path, head)
    return document


def _decode_head(head: bytes) -> str:
    """Return the first bytes of a file as text, in JSON's encodings, without leading space."""
    return head.decode(json.detect_encoding(head), "replace").lstrip()


def _unique_members(members: list[tuple[str, Any]]) -> JsonObject:
    """Return the members of a JSON object as a dict. Raise ValueError if a name repeats."""
    result = dict(members)
    if len(result) < len(members):
        raise ValueError("an object has two members of one name")
    return result


def _refuse_constant(name: str) -> NoReturn:
    """Raise ValueError for NaN or Infinity in a file, which strict JSON does not allow."""
    raise ValueError(f"it holds {name}")


def _damaged(path: str, reason: str) -> ValueError:
    """Return the error for the model file at `path`, which is damaged for this `reason`."""
    return ValueError(f"The model file {path} is damaged: {clipped(reason, 200)}. {_RESTORE}")


def _not_a_model(path: str, head: str) -> ValueError:
    """Return the error for a file that is no svmopt model, with a hint from its first text."""
    if library := _library_of(head):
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
