"""Files of named arrays: MAT, NPZ, HDF5, TDMS and UFF."""

import math
import warnings
from collections.abc import Iterable, Iterator
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import IO, Any
from zipfile import ZipFile

import numpy as np
from numpy.lib import format as npy

from jfault.data.readers.contents import BLOCK_ROWS, Block, Contents, extra
from jfault.data.readers.variables import Channel, Key, OnDisk, contents_of, flatten, is_signal
from jfault.errors import InputError

# These warn of MATLAB objects, which cannot be signals. Files are read in threads, so no filter can be temporary.
warnings.filterwarnings("ignore", message="Duplicate variable name", module="scipy.io")
warnings.filterwarnings("ignore", module="pymatreader")


def mat(path: Path, channel: Channel) -> Contents:
    """MATLAB files of any version."""
    from scipy.io import loadmat

    try:
        tree = loadmat(path, simplify_cells=True, appendmat=False)
    except NotImplementedError:  # version 7.3. pymatreader would read the older ones too, but copies every array.
        from pymatreader import read_mat

        return contents_of(dict(sorted(flatten(read_mat(path)), key=lambda leaf: leaf[0])), path, channel)
    return contents_of(dict(flatten(tree)), path, channel)


def _while_open(files: ExitStack, contents: Contents) -> Contents:
    """Keep files open until the last block has been read."""

    def blocks(stack: ExitStack, inner: Iterable[Block]) -> Iterator[Block]:
        with stack:
            yield from inner

    return replace(contents, blocks=blocks(files.pop_all(), contents.blocks))


def npz(path: Path, channel: Channel) -> Contents:
    """NumPy archives. Pickled objects in them are never loaded."""

    def array(member: IO[bytes]) -> Any:
        old = npy.read_magic(member) == (1, 0)
        shape, _, dtype = (npy.read_array_header_1_0 if old else npy.read_array_header_2_0)(member)
        start, size = member.tell(), math.prod(shape)

        def part(rows: slice) -> np.ndarray:
            first, stop, _ = rows.indices(size)
            member.seek(start + first * dtype.itemsize)
            return np.frombuffer(member.read((stop - first) * dtype.itemsize), dtype)

        if size > BLOCK_ROWS and size in shape and dtype.kind in "fiu":
            return OnDisk(size, dtype, part)
        member.seek(0)
        return None if dtype.hasobject else npy.read_array(member)

    with ExitStack() as files:
        archive = files.enter_context(ZipFile(path))
        names = [name for name in archive.namelist() if name.endswith(".npy")]
        tree = {name.removesuffix(".npy"): array(files.enter_context(archive.open(name))) for name in names}
        return _while_open(files, contents_of(dict(flatten(tree)), path, channel))


def hdf5(path: Path, channel: Channel) -> Contents:
    """HDF5 files, with their attributes."""
    import h5py

    leaves: dict[Key, Any] = {}

    def visit(name: str, node: Any) -> None:
        key = tuple(filter(None, name.split("/")))
        leaves.update(leaf for leaf in flatten(dict(node.attrs), key) if not is_signal(leaf[1]))
        if isinstance(node, h5py.Dataset):
            long = node.ndim == 1 and node.size > BLOCK_ROWS and node.dtype.kind in "fiu"
            leaves.update(flatten(OnDisk(node.size, node.dtype, node.__getitem__) if long else node[()], key))

    with ExitStack() as files:
        file = files.enter_context(h5py.File(path))
        visit("", file)
        file.visititems(visit)
        return _while_open(files, contents_of(leaves, path, channel))


def tdms(path: Path, channel: Channel) -> Contents:
    """National Instruments' files."""
    with ExitStack() as files:
        file = files.enter_context(extra("nptdms", "tdms").TdmsFile.open(path))
        if file.file_status.incomplete_final_segment:
            raise InputError("is cut off: its last segment is incomplete")
        leaves = dict(flatten(file.properties))
        for group in file.groups():
            leaves.update(flatten(group.properties, (group.name,)))
            for column in group.channels():
                key, properties = (group.name, column.name), dict(column.properties)
                if properties.get("wf_increment") == 1:  # LabVIEW's value for a waveform with no timing
                    del properties["wf_increment"]
                values = (
                    OnDisk(len(column), column.dtype, column.__getitem__) if len(column) > BLOCK_ROWS else column[:]
                )
                leaves.update([*flatten(values, key), *flatten(properties, key)])
        return _while_open(files, contents_of(leaves, path, channel))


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
    return contents_of(leaves, path, channel)
