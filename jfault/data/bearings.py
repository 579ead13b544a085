"""The fault orders of rolling bearings."""

from __future__ import annotations

import math
from dataclasses import astuple, dataclass, replace

from jfault.errors import InputError


@dataclass(frozen=True)
class Orders:
    """Fault frequencies as multiples of the shaft speed. ``bsf`` is the spin order, not twice it."""

    bpfo: float
    bpfi: float
    bsf: float
    ftf: float

    def __post_init__(self) -> None:
        given = "BPFO {}, BPFI {}, BSF {}, FTF {}".format(*astuple(self))
        if not all(0 < order < math.inf for order in astuple(self)):
            raise InputError(f"fault orders must be positive numbers, not {given}")
        if self.ftf >= 2:  # It passes 1 only a little, where both rings turn, as in a planetary gear.
            raise InputError(
                f"{given}: a cage turns slower than its shaft, so FTF is below 1. Give multiples of the shaft speed, "
                "not Hz, in the order BPFO,BPFI,BSF,FTF"
            )
        if self.bpfo > self.bpfi:
            raise InputError(f"{given}: BPFO is never above BPFI; give them in the order BPFO,BPFI,BSF,FTF")
        if self.bpfo < 1 or self.bsf < 0.5:
            raise InputError(f"{given}: too low for a rolling bearing; give multiples of the shaft speed")

    @classmethod
    def from_geometry(cls, count: float, ball: float, pitch: float, angle: float = 0.0) -> Orders:
        """Orders with the outer race at rest, from the ball and pitch diameters and the contact angle in degrees.

        With N elements and r = (ball / pitch) cos(angle):

            FTF = (1 - r) / 2    BPFO = N FTF    BPFI = N (1 - FTF)    BSF = pitch / (2 ball) (1 - r^2)
        """
        if not (3 <= count < math.inf and count == int(count)):
            raise InputError(f"the number of rolling elements must be a whole number from 3, not {count:g}")
        if not 0 < ball < pitch < math.inf:
            raise InputError(
                f"the ball diameter ({ball:g}) must be positive and less than the pitch diameter ({pitch:g}); "
                "give N,BALL,PITCH,ANGLE with both in one unit"
            )
        if not 0 <= angle <= 90:
            raise InputError(f"the contact angle must be from 0 to 90 degrees, not {angle:g}")
        # Double-row bearings are sometimes given with the elements of both rows, which would double the race orders.
        if count * ball > 1.05 * math.pi * pitch:
            raise InputError(
                f"{count:g} rolling elements of diameter {ball:g} do not fit on a pitch diameter of {pitch:g}; "
                "count one row, and give diameters in one unit"
            )
        ratio = ball / pitch * math.cos(math.radians(angle))
        cage = (1 - ratio) / 2
        return cls(count * cage, count * (1 - cage), pitch / (2 * ball) * (1 - ratio**2), cage)


@dataclass(frozen=True)
class Bearing:
    """A bearing to look for.

    Attributes:
        name: as it was given.
        variants: its orders; or if they are estimated, those for each plausible number of elements, likeliest first.
        doubt: the share by which estimated orders may be off, and 0 for known ones.
    """

    name: str
    variants: tuple[Orders, ...]
    doubt: float = 0.0

    @property
    def estimated(self) -> bool:
        return self.doubt > 0


def with_spin_order(orders: Orders) -> Orders:
    """With BSF halved if it is twice the spin order that the two races imply, as many makers' tables give it."""
    ratio = (orders.bpfi - orders.bpfo) / (orders.bpfi + orders.bpfo)
    doubled = 1.5 < orders.bsf * 2 * ratio / (1 - ratio**2) < 2.2
    return replace(orders, bsf=orders.bsf / 2) if doubled else orders
