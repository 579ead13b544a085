"""The one format on disk: a folder with a JSON header and Orbax arrays, which appears whole or not at all.

The header names the subfolder that holds its arrays. Replacing a checkpoint writes a new subfolder and then swaps the
header, one atomic rename, so at every moment the folder is the old checkpoint or the new one.

Orbax works only in a temporary folder, because it gives brackets and backslashes in a path meanings of their own.
"""

from __future__ import annotations

import hashlib
import json
import os
import re
import shutil
import tempfile
import uuid
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING

import jax
import numpy as np
from jaxtyping import PyTree

from jfault.errors import StorageError
from jfault.training.codec import decode, encode
from jfault.training.format1 import migrate

if TYPE_CHECKING:
    from orbax.checkpoint import Checkpointer

FORMAT_VERSION = 2
HEADER = "jfault.json"
PRETRAINED = Path(__file__).parents[1] / "pretrained"
_LOCK, _PLAIN = ".jfault.lock", "arrays.npz"
_ARRAYS = re.compile(r"arrays-[0-9a-f]{12}")

PathLike = str | os.PathLike[str]


def digest(tree: PyTree, arrays: Sequence[np.ndarray]) -> str:
    """SHA-256 of a JSON value and some arrays. Orbax alone would restore a flipped bit without complaint."""
    sha = hashlib.sha256(json.dumps(tree, sort_keys=True).encode())
    for array in arrays:
        sha.update(f"{array.dtype.name}{array.shape}".encode())
        sha.update(array.tobytes())
    return sha.hexdigest()


def _checkpointer() -> Checkpointer:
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


def _header(folder: Path, kind: str) -> dict[str, PyTree]:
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
    folder, lock = Path(path), Path(path, _LOCK)
    if not folder.exists() or (folder.is_dir() and all(_ARRAYS.match(p.name) for p in {*folder.iterdir()} - {lock})):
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


def _copy(source: Path, destination: Path) -> None:
    for file in filter(Path.is_file, source.rglob("*")):
        (copy := destination / file.relative_to(source)).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(file, copy)


def _arrays(folder: Path, header: dict[str, PyTree]) -> list[np.ndarray]:
    """The arrays that a header describes, checked against its checksum."""
    if not _ARRAYS.fullmatch(header["arrays"]):
        raise ValueError("the header names no folder of arrays")
    with tempfile.TemporaryDirectory() as scratch:
        # Under a path with brackets Orbax left its index in this subfolder. Where the index is in place, it wins.
        _copy(folder / header["arrays"] / "ocdbt.process_0", Path(scratch))
        _copy(folder / header["arrays"], Path(scratch))
        plain = Path(scratch, _PLAIN)
        stored = dict(np.load(plain)) if plain.exists() else _checkpointer().restore(scratch) if header["count"] else {}
    arrays = [np.asarray(stored[str(i)]) for i in range(header["count"])]
    if digest(header["content"], arrays) != header["sha256"]:
        raise ValueError("its checksum does not match")
    return arrays


def _write(folder: Path, header: dict[str, PyTree], arrays: Sequence[np.ndarray]) -> None:
    """Write the arrays, read them back, and only then put their header in place and remove the old ones."""
    name, numbered = header["arrays"], {str(i): array for i, array in enumerate(arrays)}
    draft = folder / f"{name}.json"
    try:
        (folder / name).mkdir()
        if jax.process_index() > 0:  # Orbax writes a host's own arrays only on the first host of a cluster.
            np.savez(folder / name / _PLAIN, allow_pickle=False, **numbered)
        elif arrays:
            with tempfile.TemporaryDirectory() as scratch:
                _checkpointer().save(Path(scratch, name), numbered)
                # Orbax writes the absolute path into this marker, and models get passed on. Only its presence matters.
                Path(scratch, name, "commit_success.txt").write_bytes(b"")
                _copy(Path(scratch, name), folder / name)
        _sync(*(folder / name).rglob("*"), folder / name)
        draft.write_text(json.dumps(header, indent=1), encoding="utf-8")
        _sync(draft, folder)
        written = json.loads(draft.read_bytes())
        decode(written["content"], _arrays(folder, written))
        draft.replace(folder / HEADER)
    except Exception:
        _remove(draft, folder / name)
        raise
    _sync(folder)
    _remove(*(old for old in folder.iterdir() if _ARRAYS.match(old.name) and old.name != name))


def _remove(*paths: Path) -> None:
    for path in paths:
        shutil.rmtree(path, ignore_errors=True)
        with suppress(OSError):
            path.unlink()


def save(path: PathLike, value: object, *, kind: str = "model", overwrite: bool = False) -> None:
    """Write arrays, plain values and registered classes, nested in any way, to the folder ``path``."""
    from filelock import FileLock

    folder = Path(path).resolve()
    check_destination(folder, kind=kind, overwrite=overwrite)
    arrays: list[np.ndarray] = []
    content, name = encode(value, arrays), f"arrays-{uuid.uuid4().hex[:12]}"
    header = {"kind": kind, "format_version": FORMAT_VERSION, "arrays": name, "count": len(arrays)}
    header |= {"sha256": digest(content, arrays), "content": content}
    stage = folder.with_name(f".{folder.name}.{name}.partial")
    try:
        if not folder.exists():
            stage.mkdir(parents=True)
            (stage / _LOCK).touch()
            _write(stage, header, arrays)
            with suppress(OSError):  # Another writer has made the folder meanwhile, so the lock must decide.
                stage.rename(folder)
                return _sync(folder.parent)
        with FileLock(folder / _LOCK):
            check_destination(folder, kind=kind, overwrite=overwrite)
            _write(folder, header, arrays)
    except StorageError:
        raise
    except Exception as error:  # Orbax reports a full disk as a ValueError.
        raise StorageError(f"could not write {folder}, which is unchanged: {error}") from error
    finally:
        _remove(stage)


def load(path: PathLike, *, kind: str = "model") -> PyTree:
    """The value that `save` wrote, with NumPy arrays, after checking it against its checksum."""
    folder = Path(path).resolve()
    header = _header(folder, kind)
    try:
        arrays, content = _arrays(folder, header), header["content"]
        return decode(migrate(content) if header["format_version"] == 1 else content, arrays)
    except StorageError as error:
        raise StorageError(f"cannot open {folder}: {error}") from None
    except Exception as error:  # Orbax and TensorStore raise many types for a broken folder.
        if _header(folder, kind).get("arrays") != header.get("arrays"):  # It was replaced while it was being read.
            return load(folder, kind=kind)
        raise StorageError(f"{folder} is damaged: {str(error).splitlines()[0][:200]}") from error
