"""Files of one array or table, which are read a block at a time: NPY, audio and Parquet."""

import json
import struct
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jfault.data.readers.contents import BLOCK_VALUES, Block, Channel, Contents, extra, lies_along_rows, numbered, spans
from jfault.errors import InputError

# Where each kind of audio file states its own size, which libsndfile does not hold it to.
_SIZES = {b"RIFF": "<4xI", b"RIFX": ">4xI", b"FORM": ">4xI", b"riff": "<16xQ", b"RF64": "<20xQ"}
# Recorders that write to a stream cannot know the size, and claim about the most that four bytes hold.
_UNKNOWN_SIZE = 2**31 - 2**17


def npy(path: Path, channel: Channel) -> Contents:
    """A vector, a matrix or an array of records."""

    def columns() -> Block:
        try:
            array = np.load(path, mmap_mode="r")
        except ValueError as error:
            if "object" in str(error) or "pickle" in str(error):
                raise InputError("is not an array of numbers; pickled objects are never loaded") from None
            raise
        if array.dtype.names:
            return {name: array[name].reshape(-1) for name in array.dtype.names}
        matrix = array if array.ndim == 2 else array.squeeze()
        if matrix.ndim > 2 or matrix.dtype.kind not in "fiub":
            raise InputError(f"is {array.dtype} of shape {array.shape}; a recording is real numbers, time x channels")
        matrix = matrix.reshape(-1, 1) if matrix.ndim < 2 else matrix
        return numbered(matrix.T if lies_along_rows(matrix.shape) else matrix)

    rows = len(next(iter(first := columns().values()), ()))
    # The file is mapped anew for each block, since the pages of a map count as memory until it is closed.
    blocks = ({name: np.asarray(x[part]) for name, x in columns().items()} for part in spans(rows, len(first)))
    return Contents(blocks, rows=rows)


def audio(path: Path, channel: Channel) -> Contents:
    """WAV and the other lossless formats of libsndfile. Full scale is 1."""
    import soundfile

    with path.open("rb") as file:
        info, _, head = soundfile.info(file), file.seek(0), file.read(28)
    promised, size = struct.unpack_from(_SIZES.get(head[:4], "B"), head)[0], path.stat().st_size
    if size + 256 < promised and not (_UNKNOWN_SIZE <= promised < 2**32 and head[:4] == b"RIFF"):
        raise InputError(f"is cut off: it has {size} of the {promised} bytes that its header states")

    def blocks() -> Iterator[Block]:
        dtype = "float64" if info.subtype in ("PCM_32", "DOUBLE") else "float32"
        with path.open("rb") as file, soundfile.SoundFile(file) as sound:
            while len(block := sound.read(BLOCK_VALUES // max(info.channels, 2), dtype, always_2d=True)):
                yield numbered(block)

    return Contents(blocks(), {"fs": f"{info.samplerate} Hz"}, rows=info.frames if info.frames < 2**62 else 0)


def parquet(path: Path, channel: Channel) -> Contents:
    """A table, with any rate or speed in its metadata."""
    from jfault.data.readers.frames import from_frames

    about = extra("pyarrow.parquet", "parquet").read_metadata(path)
    stated = {key.decode(): value.decode(errors="replace") for key, value in (about.metadata or {}).items()}
    stated |= json.loads(stated.get("PANDAS_ATTRS", "{}"))

    def frames() -> Iterator[object]:
        with extra("pyarrow.parquet", "parquet").ParquetFile(path, pre_buffer=False) as file:
            for batch in file.iter_batches(BLOCK_VALUES // max(about.num_columns, 2)):
                yield batch.to_pandas(ignore_metadata=True)

    return from_frames(frames(), Contents((), stated, rows=about.num_rows))
