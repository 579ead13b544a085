"""Files of named arrays: MAT, NPZ, HDF5, TDMS and UFF. Each becomes a tree of values by their paths."""

import math
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np

from jfault.data import publishers
from jfault.data.readers.contents import MOST_VALUES, Block, Channel, Contents, check_size, extra
from jfault.data.readers.variables import Key, contents_of, flatten
from jfault.data.recording import MEASUREMENT, SPEED, VIBRATION
from jfault.errors import InputError

# The specific data types of a universal file: unknown and general; displacement, velocity and acceleration; rpm.
_UFF_ROLES = {0: "", 1: "", 8: VIBRATION, 11: VIBRATION, 12: VIBRATION, 19: SPEED}
_UFF_TIME = (0, 1, 17)


def _closing(contents: Contents, files: ExitStack) -> Contents:
    def blocks(stack: ExitStack, inner: Iterable[Block]) -> Iterator[Block]:
        with stack:
            yield from inner

    contents.blocks = blocks(files.pop_all(), contents.blocks)
    return contents


def mat(path: Path, channel: Channel) -> Contents:
    """MATLAB files of any version. Its objects, such as tables and strings, are passed over."""
    from scipy.io import loadmat, matlab, whosmat

    if matlab.matfile_version(path, appendmat=False)[0] < 2:
        with suppress(TypeError):  # SciPy cannot list a file that holds an object.
            check_size(max((math.prod(shape) for _, shape, _ in whosmat(path, appendmat=False)), default=0))
        tree = loadmat(path, simplify_cells=True, appendmat=False)
    else:
        import h5py
        from pymatreader import read_mat

        with h5py.File(path) as file:
            file.visititems(lambda name, node: check_size(getattr(node, "size", 0) or 0))
            names = [name for name in file if name[0] != "#" and "MATLAB_object_decode" not in file[name].attrs]
        tree = dict(sorted(read_mat(path, names).items())) if names else {}
    return contents_of(dict(flatten(publishers.tidied(tree, path.stem))), channel)


def npz(path: Path, channel: Channel) -> Contents:
    """NumPy archives. Pickled objects in them are never loaded."""
    tree = {}
    with path.open("rb") as file, np.lib.npyio.NpzFile(file) as archive, ZipFile(path) as packed:
        for member in packed.infolist():
            if member.file_size > MOST_VALUES and np.lib.format.read_magic(start := packed.open(member)) == (1, 0):
                check_size(math.prod(np.lib.format.read_array_header_1_0(start)[0]))
        for name in archive:
            try:
                tree[name] = archive[name]
            except ValueError as error:
                if "pickle" not in str(error):
                    raise
    return contents_of(dict(flatten(tree)), channel)


def hdf5(path: Path, channel: Channel) -> Contents:
    """HDF5 files, with their attributes."""
    import h5py

    leaves: dict[Key, Any] = {}

    def visit(name: str, node: h5py.HLObject) -> None:
        key = tuple(filter(None, name.split("/")))
        leaves.update(leaf for leaf in flatten(dict(node.attrs), key) if not isinstance(leaf[1], np.ndarray))
        if isinstance(node, h5py.Dataset) and node.shape is not None and "#" not in name[:1]:
            check_size(node.size)
            leaves.update(flatten(node if node.ndim == 1 < node.size and node.dtype.kind in "fiu" else node[()], key))

    with ExitStack() as files:
        visit("", file := files.enter_context(h5py.File(path)))
        file.visititems(visit)
        return _closing(contents_of(leaves, channel), files)


def tdms(path: Path, channel: Channel) -> Contents:
    """National Instruments' files. One that its program never closed is read if no samples are missing."""
    extra("nptdms.log", "tdms").log_manager.set_level("ERROR")
    with ExitStack() as files:
        file = files.enter_context(extra("nptdms", "tdms").TdmsFile.open(path))
        last = (file.file_status.channel_statuses or {}).values()
        if file.file_status.incomplete_final_segment and any(s.read_length < s.expected_length for s in last):
            raise InputError("is cut off: its last segment is incomplete")
        leaves = dict(flatten(file.properties))
        for group in file.groups():
            leaves.update(flatten(group.properties, (group.name,)))
            for column in group.channels():
                key, said = (group.name, column.name), dict(column.properties)
                # LabVIEW gives a waveform with no timing an increment of 1.
                if (step := said.pop("wf_increment", 1)) != 1 or said.get("wf_xunit_string"):
                    said["dt"] = f"{step} {said.get('wf_xunit_string') or 's'}"
                said["spectrum"] = said.get("wf_xunit_string") == "Hz" or said.get("wf_xname") == "Frequency"
                leaves.update([*flatten(column if column.dtype.kind in "fiu" else column[:], key), *flatten(said, key)])
        return _closing(contents_of(leaves, channel), files)


def uff(path: Path, channel: Channel) -> Contents:
    """The functions of time (data set 58) in a universal file."""
    with path.open("rb") as raw:
        raw.seek(max(path.stat().st_size - 256, 0))
        if not raw.read().rstrip(b" \r\n\0\x1a").endswith(b"  -1"):
            raise InputError("is cut off: its last data set has no end")
    file = extra("pyuff", "uff").UFF(str(path))
    sets = [file.read_sets(number) for number, kind in enumerate(file.get_set_types()) if kind == 58]
    titles = [one["id1"].strip() for one in sets]
    tree: dict[Key, Any] = {}
    for number, (title, one) in enumerate(zip(titles, sets, strict=True)):
        if len(one["data"]) < one["num_pts"]:
            raise InputError(f"is cut off: it has {len(one['data'])} of {one['num_pts']} samples")
        key = (title if titles.count(title) == 1 and title not in ("", "NONE") else str(number),)
        said = {
            "unit": one["ordinate_axis_units_lab"],
            "role": _UFF_ROLES.get(one["ordinate_spec_data_type"], MEASUREMENT),
        }
        said["spectrum"] = one["func_type"] not in (0, 1) or one["abscissa_spec_data_type"] not in _UFF_TIME
        if one["abscissa_spacing"]:  # The format keeps six digits of the interval.
            said["fs"] = f"{1 / one['abscissa_inc']:.5g} Hz"
        elif not said["spectrum"]:
            tree["time (s)",] = one["x"]
        tree.update([(key, one["data"]), *flatten(said, key)])
    return contents_of(tree, channel)
