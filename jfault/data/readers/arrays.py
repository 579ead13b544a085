"""Files of one array or table, which are read a block at a time: NPY, audio and Parquet."""

import re
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from jfault.data.readers.contents import BLOCK_ROWS, Block, Contents, extra, lies_along_rows, numbered, spans
from jfault.errors import InputError

# Recorders that write to a stream cannot know the length, and claim about the most that the header holds.
_UNKNOWN_LENGTH = 2**31 - 2**17


def npy(path: Path, channel: object) -> Contents:
    """A vector, a matrix or an array of records."""

    def columns() -> Block:
        try:
            array = np.load(path, mmap_mode="r")
        except ValueError as error:
            if "object" in str(error) or "pickle" in str(error):
                raise InputError("is not an array of numbers; pickled objects are never loaded") from None
            raise
        if array.dtype.names:
            return {name: array[name].ravel() for name in array.dtype.names}
        matrix = array if array.ndim == 2 else array.squeeze()
        if matrix.ndim > 2 or matrix.dtype.kind not in "fiub":
            raise InputError(f"is {array.dtype} of shape {array.shape}; a recording is real numbers, time x channels")
        matrix = matrix.reshape(-1, 1) if matrix.ndim < 2 else matrix
        return numbered(matrix.T if lies_along_rows(matrix.shape) else matrix)

    def blocks() -> Iterator[Block]:
        # The file is mapped anew for each block, since the pages of a map count as memory until it is closed.
        for rows in spans(len(next(iter(columns().values()), ()))):
            yield {name: np.asarray(values[rows]) for name, values in columns().items()}

    return Contents(blocks())


def audio(path: Path, channel: object) -> Contents:
    """WAV and the other lossless formats of libsndfile. Full scale is 1."""
    import soundfile

    with path.open("rb") as file:
        info = soundfile.info(file)
    short = re.search(r"^\s*data\s*: (\d+) \(should be (\d+)\)", info.extra_info, re.MULTILINE)
    if short and int(short[2]) < int(short[1]) < _UNKNOWN_LENGTH:
        raise InputError(f"is cut off: it has {short[2]} of the {short[1]} bytes of samples that its header states")

    def blocks() -> Iterator[Block]:
        dtype = "float64" if info.subtype in ("PCM_32", "DOUBLE") else "float32"
        with path.open("rb") as file, soundfile.SoundFile(file) as sound:
            while len(block := sound.read(BLOCK_ROWS, dtype, always_2d=True)):
                yield numbered(block)

    return Contents(blocks(), {"fs": info.samplerate})


def parquet(path: Path, channel: object) -> Contents:
    """A table, with any rate or speed in its metadata."""
    import json

    library = extra("pyarrow.parquet", "parquet")
    metadata = {key.decode(): value for key, value in (library.read_schema(path).metadata or {}).items()}
    stated = {key: value.decode(errors="replace") for key, value in metadata.items()}
    stated |= json.loads(stated.get("PANDAS_ATTRS", "{}"))
    notes: list[str] = []

    def blocks() -> Iterator[Block]:
        from jfault.data.readers.frames import Converter

        convert = Converter(".", notes)
        with library.ParquetFile(path, pre_buffer=False) as file:
            for batch in file.iter_batches(BLOCK_ROWS):
                yield convert(batch.to_pandas(ignore_metadata=True))

    return Contents(blocks(), stated, notes=notes)
