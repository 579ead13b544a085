"""The simulated files that ``jfault demo`` leaves, as an example of each way to bring data."""

import csv
import io
import os
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from jfault.data.designations import lookup
from jfault.data.recording import NORMAL, Recording
from jfault.datasets import simulated, simulated_plant, simulated_rounds
from jfault.errors import StorageError

Files = Iterator[tuple[str, bytes]]

BEARING_COLUMNS = ("path", "label", "rate", "rpm", "bearing")
FLEET = (
    ("machines/pump.csv", "outer", 12800, 1480, "6205"),
    ("machines/fan.wav", NORMAL, 48000, 2950, "6203"),
    ("machines/motor.npy", "inner", 25600, 1770, "6205"),
    ("machines/compressor.mat", "ball", 20000, 2100, "UER204"),
    ("machines/conveyor.csv", NORMAL, 12800, 960, "ER16K"),
)
CLASSES = (NORMAL, "inner", "outer", "ball")
RATE = 12000
ONSET, LABELLED_ROWS = 100, 34
UNSEEN = ("warm_coolant", "coolant_swings")


def _sheet(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> bytes:
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([header, *rows])
    return text.getvalue().encode()


def _encode(recording: Recording, path: str) -> bytes:
    """The recording in the format that the path's suffix names."""
    from scipy.io import savemat, wavfile

    file, samples, rate = io.BytesIO(), recording.samples, recording.rate
    if path.endswith(".wav"):
        wavfile.write(file, round(rate or 0), (samples / np.abs(samples).max() * 30000).astype(np.int16))
    elif path.endswith(".npy"):
        np.save(file, samples[:, 0].astype(np.float32))
    elif path.endswith(".mat"):
        savemat(file, {"acceleration": samples, "fs": rate})
        file.seek(0)
        file.write(b"MATLAB 5.0 MAT-file, simulated by jfault".ljust(116))  # in place of the date, which would differ
    elif rate:
        timed = np.column_stack([np.arange(len(samples)) / rate, samples])
        np.savetxt(file, timed, ["%.9f", "%.5f"], ",", header="time (s),acceleration", comments="")
    else:
        np.savetxt(file, samples, "%.6g", ",", header=",".join(recording.channels), comments="")
    return file.getvalue()


def _bearings(rows: Sequence[Sequence[Any]], machines: Sequence[int], seconds: float, first_seed: int = 0) -> Files:
    for seed, ((path, label, rate, rpm, bearing), machine) in enumerate(zip(rows, machines, strict=True), first_seed):
        facts = {"orders": lookup(bearing), "rpm": rpm, "rate": rate, "seconds": seconds}
        yield path, _encode(simulated.bearing(label, seed=seed, machine=machine, **facts), path)


def _machines() -> Files:
    yield from _bearings(FLEET, range(1, len(FLEET) + 1), seconds=4)
    yield "manifest.csv", _sheet(BEARING_COLUMNS, FLEET)
    rig, field = (10, 1797, "6205"), (11, 1480, "6203")
    sets = {"rig": (CLASSES, *rig), "field": (CLASSES, *field), "later": (CLASSES, *field), "new": (["cage"], *field)}
    for number, (name, (labels, machine, rpm, bearing)) in enumerate(sets.items()):
        rows = [(f"{name}/{label}/{take}.wav", label, RATE, rpm, bearing) for label in labels for take in (1, 2)]
        yield from _bearings(rows, [machine] * len(rows), seconds=4, first_seed=100 * number)
        yield f"{name}.csv", _sheet(BEARING_COLUMNS, rows)


def _rounds() -> Files:
    rows = []
    for story in simulated_rounds.STORIES:
        folder = f"rounds/{story.machine}/{story.point}".replace(" ", "-")
        yield from (
            (f"{folder}/{day}.npy", _encode(recording, ".npy")) for day, recording in simulated_rounds.year(story)
        )
        rows.append(
            (
                story.machine,
                story.point,
                folder,
                simulated_rounds.RATE,
                story.rpm,
                story.bearing,
                "m/s2",
                story.repaired,
            )
        )
    yield "route.csv", _sheet(("machine", "point", "path", "rate", "rpm", "bearing", "unit", "repaired"), rows)


def _plant() -> Files:
    def manifest(folder: str, labels: Iterable[str]) -> bytes:
        rows = [(f"{folder}/{label}.csv", label, "" if label == NORMAL else ONSET) for label in labels]
        return _sheet(("path", "label", "onset"), rows)

    labels = (NORMAL, *simulated_plant.FAULTS)
    for folder, mode, seed in (("source", 0, 0), ("target", 1, 1), ("test", 1, 2)):
        for run in simulated_plant.runs(onset=ONSET, mode=mode, seed=seed):
            kept = run.cut(0, ONSET + LABELLED_ROWS) if folder == "target" and run.onset else run
            yield f"plant/{folder}/{run.label}.csv", _encode(kept, ".csv")
        yield f"plant/{folder}.csv", manifest(folder, labels)
    yield "plant/seen.csv", manifest("source", [label for label in labels if label not in UNSEEN])
    yield "plant/unseen.csv", manifest("source", UNSEEN)
    described = simulated_plant.DESCRIPTIONS
    header = ("fault", *next(iter(described.values())))
    yield "plant/descriptions.csv", _sheet(header, [(fault, *words.values()) for fault, words in described.items()])


def write(folder: Path) -> None:
    """Write the files. If another file has the name of one, nothing is written."""
    files = {folder / name: content for part in (_machines(), _rounds(), _plant()) for name, content in part}
    for path, content in files.items():
        if os.path.lexists(path) and not (path.is_file() and path.read_bytes() == content):
            raise StorageError(f"{path} exists and is not the demo's own. It is left as it is; choose another --out")
    for path, content in files.items():
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
