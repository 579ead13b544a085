"""The pretrained network fitted to one machine and to the user's classes, for ``ftnn`` and ``bncnn`` on ``orders``.

Fault lines mean the same on every machine, so they decide the kind of a fault. The character of a signal (the shape of
its spectrum and its impulsiveness) belongs to one machine, and decides between classes that show the same lines or
none. A landmark is the mean character of one recording.
"""

from jfault.methods.landmarks.marking import around, scored
from jfault.methods.landmarks.planning import LOWEST_RATE, Posed, pose_on_lines, pretrained, suits
from jfault.methods.landmarks.state import LandmarkClassifier

__all__ = ["LOWEST_RATE", "LandmarkClassifier", "Posed", "around", "pose_on_lines", "pretrained", "scored", "suits"]
