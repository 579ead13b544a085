"""A small simulated plant: a cooled reactor under level and temperature control, with eight faults.

An exothermic first-order reaction runs in a stirred tank. One PI loop holds the level with the outlet valve, another
the temperature with the coolant valve, so a fault often shows in a valve and not in what that valve controls.
"""

from collections.abc import Sequence

import numpy as np

from jfault.data.recording import NORMAL, Recording
from jfault.errors import InputError

COLUMNS = (
    "feed_flow",
    "feed_temperature",
    "level",
    "outlet_valve",
    "outlet_flow",
    "concentration",
    "temperature",
    "coolant_valve",
    "coolant_flow",
    "coolant_temperature",
    "stirrer_speed",
)
_NOISE = np.array([0.5, 0.15, 0.2, 0.1, 0.5, 0.002, 0.05, 0.1, 0.5, 0.15, 0.0])
_DESCRIBED = {
    "feed_surge": ("feed", "flow", "step"),
    "feed_swings": ("feed", "flow", "random"),
    "hot_feed": ("feed", "temperature", "step"),
    "feed_temperature_swings": ("feed", "temperature", "random"),
    "coolant_loss": ("coolant", "flow", "step"),
    "coolant_swings": ("coolant", "flow", "random"),
    "warm_coolant": ("coolant", "temperature", "step"),
    "leak": ("tank", "flow", "step"),
}
FAULTS = tuple(_DESCRIBED)
DESCRIPTIONS = {
    fault: dict(zip(("location", "quantity", "course"), words, strict=True)) for fault, words in _DESCRIBED.items()
}
"""What an engineer would say of each fault: ``{"leak": {"location": "tank", "quantity": "flow", ...}, ...}``."""

_STEP = 0.1  # of the mean residence time, per row
_SETTLING = 150


def _wander(rng: np.random.Generator, rows: int, memory: float) -> np.ndarray:
    """Correlated noise of unit variance."""
    kernel = memory ** np.arange(100)
    return np.convolve(rng.standard_normal(rows + 99), kernel / np.linalg.norm(kernel), mode="valid")


def run(
    label: str = NORMAL, *, rows: int = 300, onset: int = 100, mode: int = 0, seed: int = 0, size: float = 1.0
) -> Recording:
    """One run of the plant.

    Args:
        label: ``"normal"`` or one of `FAULTS`.
        rows: its length.
        onset: the first faulty row.
        mode: the operating point, from 0; each has its own throughput, temperature and sensor noise.
        seed: of the noise, which also differs between labels and modes.
        size: the fault's severity.
    """
    if label not in (NORMAL, *FAULTS):
        raise InputError(f"the simulated plant has no fault {label!r}; choose from {', '.join(FAULTS)}")
    rng = np.random.default_rng([seed, mode, (NORMAL, *FAULTS).index(label)])
    total = _SETTLING + rows

    def upset(location: str, quantity: str) -> np.ndarray:
        """A disturbance in units of its everyday size, which a fault there makes ten times larger."""
        everyday = _wander(rng, total, 0.9)
        where, what, course = _DESCRIBED.get(label, ("", "", ""))
        fault = np.ones(total) if course == "step" else _wander(rng, total, 0.5)
        active = (np.arange(total) >= _SETTLING + onset) & ((where, what) == (location, quantity))
        return everyday + 10 * size * fault * active

    throughput, set_point = 1 + 0.25 * np.sin(2.0 * mode), 80 + 6 * np.sin(1.3 * mode)
    feed = throughput * (1 + 0.01 * upset("feed", "flow"))
    feed_temperature = 60 + 3 * np.sin(mode) + 0.4 * upset("feed", "temperature")
    supply = 1 - 0.015 * upset("coolant", "flow")
    coolant_temperature = 20 + 4 * np.sin(0.7 * mode) + 0.4 * upset("coolant", "temperature")
    leak = 0.01 * upset("tank", "flow")
    noise = rng.standard_normal((total, len(COLUMNS))) * _NOISE * (1 + 0.4 * np.sin(3.0 * mode))

    level, concentration, temperature, outlet_sum, coolant_sum = 1.0, 0.2, set_point, throughput, 0.5
    table = np.empty((total, len(COLUMNS)))
    for t in range(total):
        level_error, heat_error = level + noise[t, 2] / 50 - 1, temperature + noise[t, 6] - set_point
        outlet_sum += _STEP * level_error
        coolant_sum += _STEP * 0.08 * heat_error
        outlet, valve = max(outlet_sum + 2 * level_error, 0), min(max(coolant_sum + 0.08 * heat_error, 0), 2)
        coolant = valve * supply[t]
        flows = 100 * feed[t], feed_temperature[t], 50 * level, 50 * outlet, 100 * outlet
        table[t] = *flows, concentration, temperature, 50 * valve, 100 * coolant, coolant_temperature[t], 120
        speed = 4 * np.exp(0.02 * (temperature - 80))
        heat = feed[t] * (feed_temperature[t] - temperature) - coolant * (temperature - coolant_temperature[t])
        temperature += _STEP * (heat / level + 70 * speed * concentration)
        concentration += _STEP * (feed[t] * (1 - concentration) / level - speed * concentration)
        level += _STEP * (feed[t] - outlet - leak[t])
    return Recording(
        (table + noise)[_SETTLING:],
        channels=COLUMNS,
        label=label,
        onset=None if label == NORMAL else onset,
        name=f"simulated plant, mode {mode}, {label}, seed {seed}",
    )


def runs(
    labels: Sequence[str] = (NORMAL, *FAULTS), *, rows: int = 300, onset: int = 100, mode: int = 0, seed: int = 0
) -> list[Recording]:
    """One run of each label, by default of normal operation and of every fault."""
    return [run(label, rows=rows, onset=onset, mode=mode, seed=seed) for label in labels]
