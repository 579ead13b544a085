"""Writing an output file without harm to any other."""

import os
import re
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TextIO

from jfault.errors import StorageError

PathLike = str | os.PathLike[str]


def check(path: PathLike, signature: re.Pattern[bytes], kind: str, in_use: Iterable[PathLike | None] = ()) -> None:
    """Raise unless the path is free, an empty file, or an earlier output of this kind, known by its ``signature``.

    It may never be one of the files ``in_use``.
    """
    target = Path(path).resolve()
    if any(other and os.path.realpath(other) == str(target) for other in in_use):
        raise StorageError(f"{path} has another use in this command; choose another name for the {kind}")
    if target.is_file():
        with target.open("rb") as file:
            start = file.read(2**16)
        if not start or signature.match(start):
            return
    if os.path.exists(path):
        raise StorageError(f"{path} exists and is not a {kind} from jfault. It is left as it is; choose another name")


@contextmanager
def replacing(path: PathLike, encoding: str = "utf-8") -> Iterator[TextIO]:
    """A text file that takes the place of ``path`` once it is whole."""
    target = Path(path).resolve()
    draft = target.with_name(f".{target.name}.{uuid.uuid4().hex[:12]}.partial")
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        draft.touch()
    except OSError as error:
        raise StorageError(f"cannot write {path}: {error.strerror}") from error
    try:
        with draft.open("w", encoding=encoding, errors="backslashreplace", newline="") as file:
            yield file
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
