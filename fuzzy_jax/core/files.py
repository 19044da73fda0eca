"""Atomic file writes: an interruption leaves the previous file intact."""

import io
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


def check_writable(path: Path) -> None:
    if path.is_dir():
        raise IsADirectoryError(f"{path} is a directory; name a file.")
    if not path.parent.is_dir():
        raise FileNotFoundError(f"The directory {path.parent} does not exist.")


@contextmanager
def open_atomically(path: Path) -> Iterator[io.BufferedWriter]:
    """A binary file that replaces `path` when the context exits without an error.

    The temporary file is in the same directory, since a rename is atomic only within a file system.
    """
    check_writable(path)
    if path.exists() and not path.is_file():  # Renaming would replace a pipe or a device by a regular file.
        with path.open("wb") as file:
            yield file
        return
    path = path.resolve()
    temporary_path = path.with_name(f".{path.name}.{uuid.uuid4().hex}.tmp")
    try:
        with temporary_path.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, temporary_path)
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)


def write_atomically(path: Path, content: bytes) -> None:
    with open_atomically(path) as file:
        file.write(content)
