"""The one format on disk: a folder with a JSON header and Orbax arrays, which appears whole or not at all.

The header names the subfolder that holds its arrays. Replacing a checkpoint writes a new subfolder and then swaps the
header, one atomic rename, so at every moment the folder is the old checkpoint or the new one.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jfault.errors import StorageError
from jfault.training.codec import decode, encode

FORMAT_VERSION = 1
HEADER = "jfault.json"
PRETRAINED = Path(__file__).parents[1] / "pretrained"
_ARRAYS = re.compile(r"arrays-[0-9a-f]{12}")

PathLike = str | os.PathLike[str]


def digest(tree: Any, arrays: Sequence[np.ndarray]) -> str:
    """SHA-256 of a JSON value and some arrays. Orbax alone would restore a flipped bit without complaint."""
    sha = hashlib.sha256(json.dumps(tree, sort_keys=True).encode())
    for array in arrays:
        sha.update(f"{array.dtype.name}{array.shape}".encode())
        sha.update(array.tobytes())
    return sha.hexdigest()


def _checkpointer() -> Any:
    import jax
    import orbax.checkpoint as ocp

    if not jax.distributed.is_initialized():
        return ocp.Checkpointer(ocp.PyTreeCheckpointHandler())
    # Each host writes folders of its own, so Orbax must not wait for the others.
    me = jax.process_index()
    alone = ocp.options.MultiprocessingOptions(primary_host=me, active_processes={me}, barrier_sync_key_prefix=f"{me}")
    return ocp.Checkpointer(ocp.PyTreeCheckpointHandler(multiprocessing_options=alone), multiprocessing_options=alone)


def _sync(*paths: Path) -> None:
    """Force files and folders to the disk, so that a power cut cannot leave a header without its arrays."""
    if os.name == "posix":
        for path in paths:
            descriptor = os.open(path, os.O_RDONLY)
            try:
                os.fsync(descriptor)
            finally:
                os.close(descriptor)


def _header(folder: Path, kind: str) -> dict[str, Any]:
    if not (folder / HEADER).is_file():
        cause = f"it has no {HEADER}" if folder.exists() else "there is no such folder"
        raise StorageError(f"{folder} is not a jfault {kind}: {cause}")
    try:
        header = json.loads((folder / HEADER).read_bytes())
        found, newer = header["kind"], header["format_version"] > FORMAT_VERSION
    except (ValueError, KeyError, TypeError) as error:
        raise StorageError(f"{folder} is damaged: {HEADER} cannot be read ({error})") from error
    if found != kind:
        raise StorageError(f"{folder} is not a jfault {kind}: it holds a {found}")
    if newer:
        raise StorageError(
            f"{folder} was saved by a newer jfault (format {header['format_version']}, and this one reads up to "
            f"{FORMAT_VERSION}); upgrade jfault"
        )
    return header


def check_destination(path: PathLike, *, kind: str = "model", overwrite: bool = False) -> None:
    """Raise unless `save` may write here, which is worth asking before a long training."""
    folder = Path(path)
    if not folder.exists() or (folder.is_dir() and all(_ARRAYS.match(p.name) for p in folder.iterdir())):
        parent = next(p for p in folder.absolute().parents if p.exists())
        if not parent.is_dir() or not os.access(parent, os.W_OK):
            raise StorageError(f"cannot write {folder}: {parent} is not a writable folder")
        return
    try:
        _header(folder, kind)
    except StorageError as error:
        raise StorageError(f"{error}. It is left as it is; choose another folder") from error
    if not overwrite:
        raise StorageError(f"{folder} already holds a {kind}; choose another folder, or replace it with --overwrite")


def save(path: PathLike, value: Any, *, kind: str = "model", overwrite: bool = False) -> None:
    """Write arrays, plain values and jfault's dataclasses, nested in any way, to the folder ``path``."""
    folder = Path(path).resolve()
    check_destination(folder, kind=kind, overwrite=overwrite)
    in_place = folder.exists()
    arrays: list[np.ndarray] = []
    content = encode(value, arrays)
    name = f"arrays-{uuid.uuid4().hex[:12]}"
    header = {
        "kind": kind,
        "format_version": FORMAT_VERSION,
        "arrays": name,
        "count": len(arrays),
        "sha256": digest(content, arrays),
        "content": content,
    }
    stage = folder if in_place else folder.with_name(f".{folder.name}.{name}.partial")
    draft = stage / f"{name}.json"
    try:
        stage.mkdir(parents=True, exist_ok=True)
        if arrays:
            _checkpointer().save(stage / name, {str(i): array for i, array in enumerate(arrays)})
            # Orbax writes the absolute path into this marker, and models get passed on. Only its presence matters.
            (stage / name / "commit_success.txt").write_bytes(b"")
            _sync(*(stage / name).rglob("*"), stage / name)
        draft.write_text(json.dumps(header, indent=1), encoding="utf-8")
        _sync(draft, stage)
        draft.replace(stage / HEADER)
        if not in_place:
            stage.rename(folder)
    except Exception as error:  # Orbax reports a full disk as a ValueError.
        _remove(list(stage.glob(f"{name}*")) if in_place else [stage])
        raise StorageError(f"could not write {folder}, which is unchanged: {error}") from error
    _sync(folder, folder.parent)
    _remove([old for old in folder.iterdir() if _ARRAYS.match(old.name) and old.name != name])


def _remove(paths: Sequence[Path]) -> None:
    for path in paths:
        if path.is_file():
            path.unlink()
        else:
            shutil.rmtree(path, ignore_errors=True)


def load(path: PathLike, *, kind: str = "model") -> Any:
    """The value that `save` wrote, with NumPy arrays, after checking it against its checksum."""
    folder = Path(path).resolve()
    header = _header(folder, kind)
    try:
        if not _ARRAYS.fullmatch(header["arrays"]):
            raise ValueError("the header names no folder of arrays")
        stored = _checkpointer().restore(folder / header["arrays"]) if header["count"] else {}
        arrays = [np.asarray(stored[str(i)]) for i in range(header["count"])]
        if digest(header["content"], arrays) != header["sha256"]:
            raise ValueError("its checksum does not match")
        return decode(header["content"], arrays)
    except Exception as error:  # Orbax and TensorStore raise many types for a broken folder.
        raise StorageError(f"{folder} is damaged: {str(error).splitlines()[0][:200]}") from error
