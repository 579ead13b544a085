"""Simulate the Tennessee Eastman runs that come with jfault, or new ones in any of the six operating modes.

    pip install tep-studio==0.2.0        # builds from source, so it needs a C compiler
    python experiments/generate_tep_modes.py OUT_DIR mode1 mode3

The plant is the revised model of Bathelt, Ricker and Jelali (2015) as tep-studio compiles it, integrated by Euler's
method. The control is Ricker's decentralised PI scheme of 1996, written here for a batch of runs. tep-studio's own
controller is not used: it leaves three valves at their base-case values, and so misses the operating point of mode 3.

Every run starts from its mode's settled state with a seed of its own, discards 10 hours, and keeps 500 samples 3
minutes apart. ``X[:, 160]`` is the first faulty sample. Samples after a shutdown are NaN.
"""

from __future__ import annotations

import argparse
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from jfault.datasets.tep import COLUMNS, ONSET

HOURS_PER_STEP = 0.0005
STEPS_PER_SAMPLE = 100
STEPS_PER_SET_POINT = 20
STEPS_PER_ANALYSIS = 200
SAMPLES, DISCARDED, FAULTS, RUNS = 500, 200, 21, 3
SEPARATE_NOISE_STREAMS = 0x20  # one for the sensors, one for the disturbances
SETTLING_SEED = 1431655765
BASE_PRODUCTION = 22.89


class SetPoints(NamedTuple):
    """An operating mode. The last three are valve positions, in percent."""

    production: float
    reactor_level: float
    pressure: float
    temperature: float
    percent_g: float
    percent_a: float
    percent_c: float
    recycle: float
    steam: float
    agitator: float


MODES = {
    "mode1": SetPoints(22.89, 65, 2800, 122.9, 53.80, 32.2, 18.8, 1.0, 1.0, 100),
    "mode2": SetPoints(22.73, 65, 2800, 124.2, 11.66, 34.8, 19.4, 1.0, 1.0, 100),
    "mode3": SetPoints(18.04, 65, 2800, 121.9, 90.09, 29.46, 17.97, 77.62, 1.0, 100),
    "mode4": SetPoints(36.04, 65, 2800, 128.2, 53.35, 36.4, 22.4, 1.0, 1.0, 100),
    "mode5": SetPoints(23.55, 65, 2800, 124.6, 11.65, 34.8, 19.5, 1.0, 1.0, 100),
    "mode6": SetPoints(20.20, 65, 2800, 123.0, 90.07, 30.0, 18.8, 71.166, 1.0, 100),
    "mode1_base": SetPoints(22.949, 75, 2705, 120.4, 53.724, 32.188, 26.383, 22.21, 47.446, 50),
}


class Loops(NamedTuple):
    """PI loops in velocity form. Measurements are numbered from 0."""

    measurements: list[int]
    gains: np.ndarray
    reset_hours: np.ndarray
    low: np.ndarray | float
    high: np.ndarray | float

    def move(self, output: np.ndarray, error: np.ndarray, last_error: np.ndarray) -> np.ndarray:
        moved = output + self.gains * (error - last_error + HOURS_PER_STEP / self.reset_hours * error)
        return np.minimum(np.maximum(moved, self.low), self.high)


# Production, %G, reactor level, separator level, stripper level, pressure, temperature.
OUTER = Loops(
    [16, 39, 7, 11, 14, 6, 8],
    np.array([3.2, -0.4, 0.8, -1e-3, -2e-4, -1e-4, -8.0]),
    np.array([120, 100, 60, 200, 200, 20, 7.5]) / 60,
    np.array([-30, -np.inf, 0, 0, 0, 0, 0]),
    np.array([30, np.inf, 120, 100, 100, 100, 100]),
)
# The feeds A, D, E and A+C, the purge, the underflows of separator and stripper, the separator's temperature.
INNER = Loops(
    [0, 1, 2, 3, 9, 13, 16, 10],
    np.array([0.01, 1.6e-6, 1.8e-6, 0.003, 0.01, 4e-4, 4e-4, -4.0]),
    np.array([0.001] * 7 + [15]) / 60,
    0,
    100,
)
INNER_VALVES = [2, 0, 1, 3, 5, 6, 7, 10]
RECYCLE, STEAM, REACTOR_COOLANT, AGITATOR = 4, 8, 9, 11


class State(NamedTuple):
    """Per run: the plant's 50 states, the outputs of both sets of loops, and the feed ratios of A and A+C."""

    plant: np.ndarray
    outer: np.ndarray
    inner: np.ndarray
    ratios: np.ndarray


class Plant:
    """A batch of compiled plants, which read and write these arrays in place."""

    def __init__(self, x: np.ndarray, seeds: Sequence[int]) -> None:
        from tep_studio.simulation.native import NativeTEPKernel, ffi, lib

        self.lib, self.x, self.valves = lib, x, x[:, 38:].copy()
        self.faults, self.measured, self.slopes = (np.zeros((len(x), width)) for width in (28, 41, 50))
        self.unused = [ffi.new("double[]", 96) for _ in range(4)]
        self.kernels = [NativeTEPKernel() for _ in x]
        self.shutdowns = [""] * len(x)
        self.running = {}
        for run, (kernel, seed) in enumerate(zip(self.kernels, seeds, strict=True)):
            kernel.reset(initial_state=x[run], seed=seed, ms_flag=SEPARATE_NOISE_STREAMS)
            arrays = (self.x, self.valves, self.faults, self.measured, self.slopes)
            self.running[run] = (kernel._handle, *(ffi.from_buffer("double[]", array[run]) for array in arrays))

    def measure(self, hours: float) -> None:
        for run, (handle, x, _, _, measured, _) in list(self.running.items()):
            self.lib.tep_outputs(handle, hours, x, measured, *self.unused)
            if self.lib.tep_shutdown_code(handle):
                self.shutdowns[run] = self.kernels[run].shutdown_status()[1].strip() or "shutdown"
                self.slopes[run] = 0
                del self.running[run]

    def advance(self, hours: float) -> None:
        for handle, x, valves, faults, _, slopes in self.running.values():
            self.lib.tep_set_inputs(handle, valves, faults)
            self.lib.tep_derivatives(handle, hours, x, slopes)
        self.x += HOURS_PER_STEP * self.slopes


class Controller:
    """Outer loops set the ratios of the flows to the production rate, and inner loops move the valves to match."""

    def __init__(self, state: State) -> None:
        self.outer, self.inner, self.ratios = state.outer, state.inner, state.ratios.copy()
        self.outer_error, self.inner_error, self.feed_error = (np.zeros_like(part) for part in state[1:])

    def trim_feeds(self, y: np.ndarray, wanted: SetPoints) -> None:
        """Follow the analyser of the reactor's feed, which reports every 0.1 h."""
        a, c, a_and_c = wanted.percent_a, wanted.percent_c, y[:, 22] + y[:, 24]
        error = np.stack([100 * a / (a + c) - 100 * y[:, 22] / a_and_c, a + c - a_and_c], 1)
        change = np.array([2e-4, 3e-4]) * (error - self.feed_error + 0.1 / np.array([1.0, 2.0]) * error)
        self.feed_error = error
        self.ratios[:, 0] += change[:, 0]
        self.ratios[:, 1] += change[:, 1] - change[:, 0]

    def act(self, y: np.ndarray, wanted: SetPoints, valves: np.ndarray) -> None:
        g, half_full = wanted.percent_g, np.full(len(y), 50.0)
        targets = [
            wanted.production,
            g,
            wanted.reactor_level,
            half_full,
            half_full,
            wanted.pressure,
            wanted.temperature,
        ]
        error = np.array(targets).T - y[:, OUTER.measurements]
        self.outer, self.outer_error = OUTER.move(self.outer, error, self.outer_error), error
        extra_rate, g_trim, separator_temperature, separator_flow, stripper_flow, purge, coolant = self.outer.T

        rate = 100 / BASE_PRODUCTION * wanted.production + extra_rate
        d_feed = (1.5192e-3 * g + 0.59446) * g + 0.2769 - 32 * g_trim / rate
        e_feed = (-1.1377e-3 * g - 0.80893) * g + 91.06 + 46 * g_trim / rate
        flows = rate * np.array(
            [self.ratios[:, 0], d_feed, e_feed, self.ratios[:, 1], purge, separator_flow, stripper_flow]
        )
        error = np.vstack([flows, separator_temperature]).T - y[:, INNER.measurements]
        self.inner, self.inner_error = INNER.move(self.inner, error, self.inner_error), error

        valves[:, INNER_VALVES], valves[:, REACTOR_COOLANT] = self.inner, coolant
        valves[:, STEAM], valves[:, AGITATOR] = wanted.steam, wanted.agitator
        # The recycle valve closes when the condenser's coolant valve runs out of range.
        override = 2 * np.maximum(self.inner[:, 7] - 90, 0) * (wanted.recycle > 50)
        valves[:, RECYCLE] = np.maximum(wanted.recycle - override, 0)


def simulate(
    state: State, seeds: Sequence[int], schedule: Callable[[float], np.ndarray], samples: int, faults: np.ndarray
) -> tuple[np.ndarray, State, list[str]]:
    """The samples, the end state and why each run shut down. ``schedule(hours)`` gives runs x set points."""
    plant, controller = Plant(state.plant.copy(), seeds), Controller(state)
    table = np.full((len(seeds), samples, len(COLUMNS)), np.nan)
    for step in range(samples * STEPS_PER_SAMPLE + 1):
        hours = step * HOURS_PER_STEP
        plant.measure(hours)
        if step % STEPS_PER_SET_POINT == 0:
            wanted = SetPoints(*schedule(hours).T)
        if step % STEPS_PER_ANALYSIS == 0:
            controller.trim_feeds(plant.measured, wanted)
        controller.act(plant.measured, wanted, plant.valves)
        taken, remainder = divmod(step, STEPS_PER_SAMPLE)
        if taken and not remainder:
            running = list(plant.running)
            table[running, taken - 1] = np.hstack([plant.measured, plant.valves])[running]
            if taken == DISCARDED + ONSET:
                faulty = np.flatnonzero(faults)
                plant.faults[faulty, faults[faulty] - 1] = 1
        plant.advance(hours)
    return table, State(plant.x, controller.outer, controller.inner, controller.ratios), plant.shutdowns


def _published_state(mode: str) -> State:
    from tep_studio.simulation.modes import mode_initial_state
    from tep_studio.simulation.native import NativeTEPKernel

    kernel = NativeTEPKernel()
    x = kernel.reset(initial_state=mode_initial_state(mode.removesuffix("_base")))
    kernel.outputs(0.0, x)
    y, valves = kernel.outputs(0.0, x)["measurements"], x[38:]
    rate = 100 / BASE_PRODUCTION * MODES[mode].production
    outer = [0, 0, y[10], y[13] / rate, y[16] / rate, y[9] / rate, valves[REACTOR_COOLANT]]
    return State(x, np.array(outer), valves[INNER_VALVES], np.array([y[0] / rate, y[3] / rate]))


def settle(modes: Sequence[str]) -> tuple[State, list[str]]:
    """Ramp from the nearest published steady state to each mode over 100 hours, and hold it for another 100."""
    origins = ["mode3" if MODES[mode].percent_g > 80 else "mode1_base" for mode in modes]
    state = State(*(np.array(part, float) for part in zip(*map(_published_state, origins), strict=True)))
    start, end = (np.array([MODES[name] for name in names], float) for names in (origins, modes))

    def ramp(hours: float) -> np.ndarray:
        return start + (end - start) * min(hours / 100, 1)

    return simulate(state, [SETTLING_SEED] * len(modes), ramp, 4000, np.zeros(len(modes), int))[1:]


def record(mode: str, settled: State, seed: int, path: Path) -> None:
    """Write three runs of normal operation and of each fault, from the mode's settled state."""
    fault, run = np.repeat(np.arange(FAULTS), RUNS), np.tile(np.arange(RUNS), FAULTS)
    every_seed = 2 * np.random.default_rng(seed).choice(2**30, (len(MODES), len(fault)), replace=False) + 2**31 + 1
    seeds = every_seed[list(MODES).index(mode)]
    state = State(*(np.tile(part, (len(fault), 1)) for part in settled))
    wanted = np.tile(np.array(MODES[mode], float), (len(fault), 1))
    table, _, shutdowns = simulate(state, seeds, lambda hours: wanted, DISCARDED + SAMPLES, fault)
    table = table[:, DISCARDED:].astype(np.float32)
    np.savez_compressed(
        path,
        X=table,
        fault=fault,
        run=run,
        seed=seeds,
        length=np.isfinite(table).all(2).sum(1),
        shutdown=np.array(shutdowns),
        columns=np.array(COLUMNS),
        onset=ONSET,
        sample_minutes=3.0,
    )


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("out", type=Path, help="folder for the files")
    parser.add_argument("modes", nargs="+", choices=list(MODES))
    parser.add_argument("--seed", type=int, default=2021, help="2021 gives the runs that come with jfault")
    args = parser.parse_args(argv)
    args.out.mkdir(parents=True, exist_ok=True)
    settled, shutdowns = settle(args.modes)
    for number, mode in enumerate(args.modes):
        if shutdowns[number]:
            print(f"{mode} is left out: on the way to it, {shutdowns[number]}")
        else:
            record(mode, State(*(part[number] for part in settled)), args.seed, args.out / f"{mode}.npz")


if __name__ == "__main__":
    main()
