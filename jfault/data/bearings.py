"""Fault orders of rolling bearings."""

from __future__ import annotations

import math
from dataclasses import dataclass


@dataclass(frozen=True)
class Orders:
    """Fault frequencies as multiples of the shaft speed. ``bsf`` is the spin order, not twice it."""

    bpfo: float
    bpfi: float
    bsf: float
    ftf: float

    @classmethod
    def from_geometry(cls, count: int, ball: float, pitch: float, angle: float = 0.0) -> Orders:
        """Orders with the outer race at rest, from the ball and pitch diameters and the contact angle in degrees."""
        ratio = ball / pitch * math.cos(math.radians(angle))
        cage = (1 - ratio) / 2
        return cls(count * cage, count * (1 - cage), pitch / (2 * ball) * (1 - ratio**2), cage)
