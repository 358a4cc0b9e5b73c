from itertools import count

import pytest

from svmopt.readers import DataFileError, read


@pytest.fixture(scope="session")
def save(tmp_path_factory):
    """Return a function that writes text or bytes to a new file with no telling extension."""
    folder, numbers = tmp_path_factory.mktemp("files"), count()

    def write(content):
        path = folder / f"data{next(numbers)}"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write


@pytest.fixture(scope="session")
def refusal(save):
    """Return a function that gives the error of a file that must be refused."""

    def refuse(content, reader=read, **options):
        path = save(content)
        with pytest.raises(DataFileError) as caught:
            reader(path, **options)
        assert str(caught.value).startswith(str(path))
        return caught.value

    return refuse
