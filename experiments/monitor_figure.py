"""The picture of the guide to plants."""

import numpy as np
from matplotlib.dates import DateFormatter
from matplotlib.figure import Figure

import jfault
from jfault.datasets import simulated_plant as plant

SHOWN = ("feed_temperature", "coolant_valve", "level")


def events() -> Figure:
    """A day of the simulated reactor: a hot feed, a shutdown, a loss of coolant and a frozen sensor."""
    model = jfault.train("monitor", target=[plant.run(rows=5000)], progress=False)
    runs = [("hot_feed", 300, 180), ("normal", 420, 0), ("coolant_loss", 240, 120), ("normal", 480, 0)]
    x = np.concatenate(
        [plant.run(label, rows=n, onset=at, seed=1 + i).samples for i, (label, n, at) in enumerate(runs)]
    )
    x[480:600], x[1200:, 2] = 0, x[1200, 2]
    times = np.datetime64("2024-03-05T00:00") + np.arange(len(x))
    day = jfault.Recording(x, channels=plant.COLUMNS, times=times)
    found, novelty = model.diagnose(day), model.predict(model.front_end(day)).novelty
    stopped = np.array(found.rows) == "stopped"

    figure = Figure(figsize=(9, 5), layout="constrained")
    axes = figure.subplots(len(SHOWN) + 1, sharex=True)
    curves = {name: x[:, plant.COLUMNS.index(name)] for name in SHOWN} | {"chart / limit": novelty}
    for ax, (name, values) in zip(axes, curves.items(), strict=True):
        ax.plot(times, np.where(stopped, np.nan, values), linewidth=0.7, color="#2f5d8a")
        ax.set_ylabel(name.replace("_", "\n"))
        ax.axvspan(*times[stopped][[0, -1]], color="0.92")
        for event in found.events:
            colour = "#fdf2d9" if event["kind"] == "sensor" else "#fbdcd9"
            ax.axvspan(times[event["first_row"]], times[event["last_row"]], color=colour)
    titles = {int(stopped.argmax()): "stopped"}
    for event in found.events:
        tag = event["tags"][0]
        size = "" if event["kind"] == "sensor" else f" by {abs(tag['change'] or 0):.1f}"
        titles[event["first_row"]] = f"{tag['name']}\n{tag['direction']}{size}"
    for row, title in titles.items():
        axes[0].text(times[row], 1.05, title, transform=axes[0].get_xaxis_transform(), fontsize=9)
    axes[-1].axhline(1, color="#b42318", linewidth=0.8)
    axes[-1].xaxis.set_major_formatter(DateFormatter("%H:%M"))
    axes[-1].margins(x=0)
    return figure
