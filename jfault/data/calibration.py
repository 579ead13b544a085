"""The unit that the user gives to a recording whose file states none, or only volts."""

import numpy as np

from jfault.data import units
from jfault.data.recording import Recording
from jfault.errors import InputError, listed


def calibrated(recording: Recording, unit: str | None, sensitivity: str | None) -> Recording:
    """With ``--unit`` or ``--sensitivity`` applied to each channel that has no physical unit of its own."""
    if unit is None and sensitivity is None:
        return recording
    wanted, factor = units.sensitivity(sensitivity) if sensitivity else (units.of_vibration(unit or ""), 1.0)
    if unit and units.of_vibration(unit) != wanted:
        raise InputError(f"--sensitivity {sensitivity} gives {wanted}, but --unit says {unit}; leave --unit out")
    own = [stated or "" for stated in recording.units]
    raw = np.array([stated not in units.VIBRATION and not units.OTHER.fullmatch(stated) for stated in own])
    found = listed(sorted(set(own)))
    if not sensitivity and units.VOLTS.keys() & own:
        raise InputError(f"the file is in volts, not in {wanted}; give --sensitivity, such as 100mV/{wanted}")
    if not sensitivity and not raw.any() and wanted not in own:
        raise InputError(f"the unit given is {wanted}, but the file's own is {found}; correct --unit or leave it out")
    if sensitivity and not raw.any():
        return recording.replace(notes=(*recording.notes, f"is in {found} already, so --sensitivity was not applied"))
    if sensitivity:
        factors = np.where(raw, [factor * units.VOLTS.get(stated, 1) for stated in own], 1)
        recording = recording.replace(
            samples=recording.samples * factors.astype(np.result_type(recording.samples, "f"))
        )
    return recording.replace(units=tuple(np.where(raw, wanted, own).tolist()))
