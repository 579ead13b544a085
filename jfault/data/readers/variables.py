"""Files of named arrays: MAT, NPZ, HDF5, TDMS and UFF, which all become one tree of variables."""

from __future__ import annotations

import re
import warnings
from collections.abc import Iterator, Mapping
from itertools import takewhile
from pathlib import Path
from typing import Any

import numpy as np

from jfault.data import facts
from jfault.data.readers.channels import find, listed
from jfault.data.readers.clock import tells_time
from jfault.data.readers.contents import MOST_COLUMNS, Contents, extra, lies_along_rows, spans
from jfault.errors import InputError

Key = tuple[str, ...]
Channel = str | int | None


def mat(path: Path, channel: Channel) -> Contents:
    """MATLAB files of any version."""
    from scipy.io import loadmat

    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # about MATLAB objects, which cannot be signals
        try:
            tree = loadmat(path, simplify_cells=True, appendmat=False)
        except NotImplementedError:  # version 7.3. pymatreader would read the older ones too, but copies every array.
            from pymatreader import read_mat

            return _contents(dict(sorted(_leaves(read_mat(path)), key=lambda leaf: leaf[0])), path, channel)
    return _contents(dict(_leaves(tree)), path, channel)


def npz(path: Path, channel: Channel) -> Contents:
    """NumPy archives. Pickled objects in them are never loaded."""
    tree = {}
    with np.load(path) as archive:
        for name in archive:
            try:
                tree[name] = archive[name]
            except ValueError as error:
                if "pickle" not in str(error):
                    raise
    return _contents(dict(_leaves(tree)), path, channel)


def hdf5(path: Path, channel: Channel) -> Contents:
    """HDF5 files, with their attributes."""
    import h5py

    leaves: dict[Key, Any] = {}

    def visit(name: str, node: Any) -> None:
        key = tuple(filter(None, name.split("/")))
        leaves.update(leaf for leaf in _leaves(dict(node.attrs), key) if not _is_signal(leaf[1]))
        if isinstance(node, h5py.Dataset):
            leaves.update(_leaves(node[()], key))

    with h5py.File(path) as file:
        visit("", file)
        file.visititems(visit)
    return _contents(leaves, path, channel)


def tdms(path: Path, channel: Channel) -> Contents:
    """National Instruments' files."""
    with extra("nptdms", "tdms").TdmsFile.open(path) as file:
        if file.file_status.incomplete_final_segment:
            raise InputError("is cut off: its last segment is incomplete")
        leaves = dict(_leaves(file.properties))
        for group in file.groups():
            leaves.update(_leaves(group.properties, (group.name,)))
            for column in group.channels():
                key, properties = (group.name, column.name), dict(column.properties)
                if properties.get("wf_increment") == 1:  # LabVIEW's value for a waveform with no timing
                    del properties["wf_increment"]
                leaves.update([*_leaves(column[:], key), *_leaves(properties, key)])
    return _contents(leaves, path, channel)


def uff(path: Path, channel: Channel) -> Contents:
    """The time responses (data set 58) of a universal file."""
    file = extra("pyuff", "uff").UFF(str(path))
    sets = [file.read_sets(number) for number, kind in enumerate(file.get_set_types()) if kind == 58]
    # Function type 1 is a time response and 0 is general; abscissa type 18 is frequency.
    sets = [one for one in sets if one["func_type"] in (0, 1) and one["abscissa_spec_data_type"] != 18]
    if not sets:
        raise InputError("has no whole time response (data set 58); it is cut off, or holds only spectra")
    titles = [one["id1"].strip() for one in sets]
    leaves: dict[Key, Any] = {}
    for number, (title, one) in enumerate(zip(titles, sets, strict=True)):
        if len(one["data"]) < one["num_pts"]:
            raise InputError(f"is cut off: it has {len(one['data'])} of {one['num_pts']} samples")
        name = title if titles.count(title) == 1 and title not in ("", "NONE") else str(number)
        leaves[name,] = one["data"]
        # The format keeps six digits of the interval.
        leaves[name, "fs"] = float(f"{(len(one['x']) - 1) / (one['x'][-1] - one['x'][0]):.5g}")
    return _contents(leaves, path, channel)


def _leaves(node: Any, key: Key = ()) -> Iterator[tuple[Key, Any]]:
    """The arrays, single values and lists of names in a tree, by their paths."""
    if isinstance(node, np.ndarray):
        node = node.squeeze()
        if type(node) is not np.ndarray:  # SciPy's stand-ins for MATLAB objects
            return
        if node.dtype.names:
            node = {name: node[name] for name in node.dtype.names}
        elif node.ndim == 0 or node.dtype.kind in "OUS":
            node = node.tolist()
    if isinstance(node, Mapping):
        for name, child in node.items():
            if not name.startswith("__"):
                yield from _leaves(child, (*key, name))
    elif isinstance(node, list) and not all(isinstance(item, str | bytes) for item in node):
        for number, child in enumerate(node):
            title = child.get("Name", child.get("name")) if isinstance(child, Mapping) else None
            yield from _leaves(child, (*key, title if isinstance(title, str) and title else str(number)))
    else:
        yield key, node


def _shared(keys: list[Key]) -> int:
    """How many steps all these paths start with."""
    return sum(1 for _ in takewhile(lambda steps: len(set(steps)) == 1, zip(*keys, strict=False)))


def _is_signal(value: Any) -> bool:
    return isinstance(value, np.ndarray) and value.dtype.kind in "fiubM" and value.size > 1 and value.ndim <= 2


def _columns(leaves: dict[Key, Any]) -> dict[str, tuple[Key, np.ndarray]]:
    """Each vector and each column of a matrix, named by its path without the part that all share."""
    signals = {key: value for key, value in leaves.items() if _is_signal(value)}
    arrays = {key: value for key, value in leaves.items() if isinstance(value, np.ndarray)}
    largest = max(arrays, key=lambda key: arrays[key].size, default=None)
    if largest is None:
        raise InputError("holds no array of numbers (MATLAB tables, timetables and pickled objects cannot be read)")
    if largest not in signals:
        raise InputError(
            f"its variable {'.'.join(largest)} is {arrays[largest].dtype} of shape {arrays[largest].shape}; "
            "a recording is real numbers, time x channels"
        )
    shared = _shared([key[:-1] for key in signals])
    titles = [value for value in leaves.values() if isinstance(value, list) and len(set(value)) == len(value)]
    columns = {}
    for key, value in signals.items():
        name = ".".join(key[shared:])
        if value.ndim == 1:
            columns[name] = key, value
            continue
        value = value.T if lies_along_rows(value.shape) else value
        if value.shape[1] > MOST_COLUMNS:
            raise InputError(f"its variable {name} has shape {value.shape}, and the limit is {MOST_COLUMNS} channels")
        prefix = f"{name}." if sum(other.ndim == 2 for other in signals.values()) > 1 else ""
        names = next((names for names in titles if len(names) == value.shape[1]), range(value.shape[1]))
        for title, column in zip(names, value.T, strict=True):
            columns[prefix + (title.decode() if isinstance(title, bytes) else str(title)).strip()] = key, column
    return columns


def _contents(leaves: dict[Key, Any], path: Path, channel: Channel) -> Contents:
    """The variables of one length: that of the chosen channel, or of those named after the file, or the longest."""
    number = re.match(r"\d*", path.stem)[0].lstrip("0")  # type: ignore[index]

    def is_own(name: str) -> bool:
        """Whether a name carries the file's number. Files saved from one workspace often hold each other's data."""
        return any(len(word) >= 3 and word.lstrip("0") == number for word in facts.words(name))

    columns = _columns(leaves)
    times = [name for name, (_, values) in columns.items() if tells_time(name, values, 1, len(columns))]
    signals = [name for name in columns if name not in times] or times
    lead = max(signals, key=lambda name: (is_own(name), len(columns[name][1])))
    if channel is not None:
        lead = find(channel, signals, [name for name in signals if len(columns[name][1]) == len(columns[lead][1])])
    key, length = columns[lead][0], len(columns[lead][1])
    kept = {name: values for name, (_, values) in columns.items() if len(values) == length}
    others = [name for name in signals if name not in kept and len(columns[name][1]) > 16]
    notes = [f"left out variables of another length: {listed(others)}"] if others and channel is None else []

    # A value beside the channel outranks one further off, and one that belongs to another channel does not count.
    foreign = {other for other, values in columns.values() if len(values) != length}
    values = {other: value for other, value in leaves.items() if np.isscalar(value) and other[:-1] not in foreign}
    stated: dict[str, Any] = {}
    for other in sorted(values, key=lambda other: (-_shared([other, key]), not is_own(other[-1]))):
        stated.setdefault(other[-1], values[other])
    blocks = ({name: values[rows] for name, values in kept.items()} for rows in spans(length))
    return Contents(blocks, stated, notes=notes, channel=None if channel is None or lead.isdecimal() else lead)
