"""Matplotlib figures that need no display."""

from matplotlib.axes import Axes
from matplotlib.figure import Figure


def plain(text: str) -> str:
    """Text that Matplotlib will not read as mathematics."""
    return text.replace("$", r"\$")


def panels(count: int, size: tuple[float, float] = (4.2, 3.8), columns: int = 4) -> tuple[Figure, list[Axes]]:
    """A figure with that many axes, each of about that size in inches."""
    columns = min(count, columns)
    rows = -(-count // columns)
    figure = Figure(figsize=(size[0] * columns, size[1] * rows), layout="constrained")
    return figure, [figure.add_subplot(rows, columns, i + 1) for i in range(count)]
