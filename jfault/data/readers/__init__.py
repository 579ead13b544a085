"""The file formats. A reader takes a path and the wanted channel, and is imported only when a file needs it."""

from importlib import import_module
from pathlib import Path

from jfault.data.readers.contents import Channel, Contents
from jfault.errors import InputError

MOST_BYTES = 8 * 2**30
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
_READERS = {
    suffix: reader
    for reader, suffixes in {
        "text:text": ".csv .tsv .txt .dat .asc .lvm .prn .gz",
        "text:workbook": " ".join(WORKBOOKS),
        "arrays:npy": ".npy",
        "arrays:audio": ".wav .wave .w64 .rf64 .flac .aif .aiff .aifc",
        "arrays:parquet": ".parquet .pq",
        "trees:mat": ".mat",
        "trees:npz": ".npz",
        "trees:hdf5": ".h5 .hdf5",
        "trees:tdms": ".tdms",
        "trees:uff": ".uff .unv .uff58 .bunv .buff",
    }.items()
    for suffix in suffixes.split()
}
SUFFIXES = tuple(_READERS)


def open_file(path: Path, channel: Channel) -> tuple[str, Contents]:
    """The format of a file, by its suffix, and its contents. One with any other suffix, or none, is taken as text."""
    if path.is_dir():
        raise InputError("is a folder, not a file")
    if (size := path.stat().st_size) == 0:
        raise InputError("is empty (0 bytes)")
    if size > MOST_BYTES:
        raise InputError(f"is {size / 2**30:.1f} GiB, and the limit is {MOST_BYTES // 2**30} GiB; split it")
    module, reader = _READERS.get(path.suffix.lower(), "text:text").split(":")
    return reader, getattr(import_module(f"{__name__}.{module}"), reader)(path, channel)
