import numpy as np
import pytest
from hypothesis import given, settings, strategies as st

from jfault import frontends
from jfault.data.bearings import Orders
from jfault.data.designations import lookup
from jfault.data.recording import Recording
from jfault.datasets import simulated
from jfault.errors import InputError
from jfault.frontends import envelopes as module
from jfault.frontends.envelopes import DB, Demodulation, envelopes, local_median, segments, squared
from jfault.frontends.families import FAULTS, families
from jfault.frontends.orders import CHARACTER, OrderSpectra


def machine(label="outer", **changes):
    return simulated.bearing(label, **{"orders": lookup(6205), "rpm": 1500, "rate": 12000, "seconds": 2} | changes)


def noise(modulation):
    x = np.random.default_rng(0).standard_normal(40000) * modulation(np.arange(40000) / 20000)
    return next(envelopes(Recording(x, 20000, rpm=1500, orders=lookup(6205)), Demodulation()))


def test_noise_has_the_exponential_distribution_about_a_floor_of_one():
    measured = noise(lambda t: 1)
    power = squared(measured.spectra)
    assert np.median(power) == pytest.approx(1, abs=0.05)
    assert (power > 4).mean() == pytest.approx(2**-4, abs=0.012)
    assert np.abs(measured.peakiness[0, 0, 0]) < 0.3
    assert measured.kurtosis == pytest.approx(3, abs=0.4)


def test_a_modulation_appears_at_its_order():
    measured = noise(lambda t: 1 + 0.2 * np.cos(2 * np.pi * 25 * 7.3 * t))
    assert squared(measured.spectra[0, 0]).argmax() * measured.step == pytest.approx(7.3, abs=measured.step)


def test_the_local_median_follows_a_slope_and_ignores_lines():
    floor = np.linspace(1, 3, 2000, dtype=np.float32)
    lines = floor + 1000 * (np.arange(2000) % 40 == 0)
    assert local_median(lines, 100)[200:-200] == pytest.approx(floor[200:-200], rel=0.01)


@settings(derandomize=True, deadline=None, max_examples=15)
@given(st.sampled_from(FAULTS), st.floats(600, 4000), st.floats(12e3, 50e3), st.integers(7, 16), st.floats(0.95, 1.05))
def test_the_family_is_found_on_any_bearing_speed_and_rate(label, rpm, rate, count, error):
    orders = Orders.from_geometry(count, 1.9 / count, 1)
    recording = machine(label, orders=orders, rpm=rpm, rate=rate).replace(rpm=rpm * error)
    found, number = (
        families(next(envelopes(recording, Demodulation())), orders, Demodulation.search),
        FAULTS.index(label),
    )
    true = {"inner": orders.bpfi, "outer": orders.bpfo, "ball": 2 * orders.bsf}[label]
    assert found.order[0, number, 0] == pytest.approx(true / error, rel=0.005)
    assert DB * found.readings["harmonics"][0, number, 0, 0] > 20


def test_examples_have_one_shape_and_do_not_depend_on_gain_or_offset():
    recording = machine()
    x = frontends.get("orders")(recording)
    assert x.dtype == np.float32
    assert OrderSpectra()(machine(rate=48000, rpm=900, orders=lookup("ZA-2115"))).shape == x.shape
    assert x.shape[0] == 1 and (x.shape[1] - CHARACTER) % (3 * len(FAULTS)) == 0
    for gain, offset in ((1e-30, 0), (1e25, 0), (-3, 1e6)):
        changed = recording.replace(samples=gain * recording.samples.astype(float) + offset)
        assert OrderSpectra()(changed) == pytest.approx(x, abs=0.02)


def test_segments_cover_the_recording_and_blocks_change_nothing(monkeypatch):
    recording = machine(seconds=9)
    starts, length = segments(recording, Demodulation())
    assert (starts[0], starts[-1] + length) == (0, len(recording))
    assert np.diff(starts).max() <= length
    whole = OrderSpectra()(recording)
    monkeypatch.setattr(module, "BLOCK_SAMPLES", 1000)
    assert OrderSpectra()(recording) == pytest.approx(whole, abs=0.02)


def test_a_silent_stretch_gives_finite_examples():
    recording = machine(seconds=6)
    recording.samples[20000:] = 0
    assert np.isfinite(OrderSpectra()(recording)).all()


def test_the_rate_cannot_give_the_class_away():
    slow, fast = machine("normal"), machine("normal", rate=48000, seed=1)
    front = OrderSpectra().fit([slow, fast], [])
    assert front.highest == 4800
    assert np.abs(front(slow) - front(fast))[:, -CHARACTER:][:, :32].max() < 0.5


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"rpm": None}, "--rpm"), ({"orders": None}, "--bearing"), ({"rate": None}, "--rate"), ({"rpm": 100}, "turns")],
)
def test_a_missing_fact_or_too_few_turns_is_named(changes, cause):
    with pytest.raises(InputError, match=cause):
        OrderSpectra()(machine().replace(**changes))
