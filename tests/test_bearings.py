import numpy as np
import pytest
from hypothesis import given, settings, strategies as st
from scipy.signal import hilbert
from simulated_fleet import as_stated, random_machine

from jfault.data.bearings import Orders
from jfault.data.designations import CATALOGUE, lookup, named
from jfault.datasets import simulated
from jfault.errors import InputError


@pytest.mark.parametrize(
    ("name", "published"),
    [("6205", (3.585, 5.415, 2.357, 0.3983)), ("6203", (3.053, 4.947, 1.994, 0.3816))],
)
def test_the_catalogue_gives_the_published_orders(name, published):
    orders = lookup(name)
    assert (orders.bpfo, orders.bpfi, orders.bsf, orders.ftf) == pytest.approx(published, abs=6e-4)


def test_the_contact_angle_counts():
    orders = lookup("Rexnord ZA2115")
    assert np.array([orders.bpfo, orders.bpfi]) * 2000 / 60 == pytest.approx([236.4, 296.9], abs=0.1)


@pytest.mark.parametrize("text", ["SKF 6205-2RS", "skf6205", " 6205zz ", "6205-2RS1/C3", "NSK 6205 DDU", 6205])
def test_makers_and_suffixes_are_ignored(text):
    assert lookup(text) == lookup("6205")


@pytest.mark.parametrize("text", ["62050", "16205", "", "ER16"])
def test_another_bearing_is_never_taken_for_a_catalogued_one(text):
    with pytest.raises(InputError, match="--geometry"):
        lookup(text)


def test_estimates_cover_the_orders_of_real_bearings():
    real = {"6201": 2.62, "6206": 3.568, "61806": 8.649, "1205": 4.896, "QJ212": 6.355, "N204": 4.287, "22205": 6.185}
    for name, bpfo in (real | {"NU206-E": 5.24, "30204": 6.232}).items():
        assert named(name).estimated
        assert any(orders.bpfo == pytest.approx(bpfo, rel=0.04) for orders in named(name).variants), name


def test_every_entry_is_found_by_its_own_name():
    assert all(lookup(name) == Orders.from_geometry(*geometry) for name, geometry in CATALOGUE.items())


@settings(derandomize=True, deadline=None)
@given(st.integers(6, 30), st.floats(0.3, 0.9), st.floats(0, 45), st.floats(1e-3, 1e3))
def test_geometry_obeys_the_kinematics_in_any_unit(count, fill, angle, pitch):
    orders = Orders.from_geometry(count, fill * np.pi / count * pitch, pitch, angle)
    assert orders.bpfo + orders.bpfi == pytest.approx(count)
    assert orders.bpfo == pytest.approx(count * orders.ftf)
    assert orders.bsf == pytest.approx(Orders.from_geometry(count, fill * np.pi / count, 1, angle).bsf)


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ((107.4, 162.2, 70.6, 11.9), "not Hz"),
        ((5.415, 3.585, 2.357, 0.398), "never above"),
        ((3.585, float("nan"), 2.357, 0.398), "positive"),
        ((0.398, 2.357, 3.585, 0.5), "too low"),
    ],
)
def test_impossible_orders_name_their_cause(values, cause):
    with pytest.raises(InputError, match=cause):
        Orders(*values)


@pytest.mark.parametrize(
    ("values", "cause"),
    [((9, 39, 7.9), "less than"), ((7.94, 9, 39), "whole"), ((9, 7.9, 39, 120), "angle"), ((32, 8.4, 71.5), "one row")],
)
def test_impossible_geometry_names_its_cause(values, cause):
    with pytest.raises(InputError, match=cause):
        Orders.from_geometry(*values)


def machine(label, **changes):
    return simulated.bearing(label, **{"orders": lookup(6205), "rpm": 1500, "rate": 12000, "seconds": 2} | changes)


@pytest.mark.parametrize(("label", "order"), [("outer", 3.585), ("inner", 5.415), ("ball", 4.713)])
def test_a_simulated_defect_peaks_at_its_order_in_a_plain_envelope_spectrum(label, order):
    envelope = np.abs(hilbert(machine(label).signal()))
    orders = np.fft.rfftfreq(len(envelope), 1 / 12000) / 25
    assert orders[(np.abs(np.fft.rfft(envelope)) * (orders > 2.5)).argmax()] == pytest.approx(order, rel=0.006)


def test_a_simulation_depends_on_its_seeds_and_size_alone():
    first = machine("outer").samples
    assert np.array_equal(first, machine("outer").samples)
    for change in ({"seed": 1}, {"machine": 1}, {"size": 2}):
        assert not np.allclose(first, machine("outer", **change).samples)
    assert len(machine("normal", seconds=1.0007)) == 12008
    with pytest.raises(InputError, match="labels are"):
        machine("gear")


def test_random_machines_are_usable_and_their_stated_facts_are_near_the_truth():
    for seed in range(24):
        rng = np.random.default_rng(seed)
        recording = random_machine(rng, ("normal", "inner", "outer", "ball")[seed % 4])
        rpm, orders = as_stated(rng, recording.rpm, recording.orders)
        assert recording.signal().std() > 0
        assert rpm * orders.bpfo == pytest.approx(recording.rpm * recording.orders.bpfo, rel=0.12)
        assert orders.bpfo + orders.bpfi == pytest.approx(round(orders.bpfo + orders.bpfi))
