"""Writing a file so that nothing is lost: not the old file if the write fails, and never an input."""

from __future__ import annotations

import os
import shutil
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from betahat.errors import RequestError


@contextmanager
def replacing(
    path: str | os.PathLike[str], inputs: Iterable[str | os.PathLike[str]] = ()
) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` only once it is whole."""
    if not isinstance(path, str | os.PathLike):
        raise RequestError(f"Give the path of a file to write, not a value of type {type(path).__name__}.")
    target = Path(os.path.realpath(os.path.expanduser(path)))
    draft = target.parent / f".betahat-{uuid.uuid4().hex}"
    try:
        if target.exists():
            others = map(os.path.expanduser, inputs)
            if any(os.path.exists(other) and target.samefile(other) for other in others):
                raise RequestError(
                    f"{os.fspath(path)!r} is an input, and would be overwritten. Choose another name."
                )
            if not target.is_file():
                raise RequestError(f"{os.fspath(path)!r} is a folder or a device. Name a file to write.")
        try:
            with draft.open("xb") as file:
                if target.exists():
                    shutil.copymode(target, draft)
                yield file
                file.flush()
                os.fsync(file.fileno())
            os.replace(draft, target)
        finally:
            draft.unlink(missing_ok=True)
    except OSError as error:
        raise RequestError(f"Cannot write {os.fspath(path)!r}: {error.strerror or error}.") from None
