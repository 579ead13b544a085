import numpy as np
import pytest
from hypothesis import given, strategies as st
from sklearn.linear_model import LogisticRegression

from jfault import Recording
from jfault.data import splits
from jfault.errors import InputError
from jfault.frontends.windows import Raw, Spectrum, resample


def noise(size, rate=12000, seed=0, **facts):
    return Recording(np.random.default_rng(seed).normal(size=size), rate, **facts)


@pytest.mark.parametrize("rate", [48000, 97656, 20000])
def test_resampling_keeps_a_tone_and_removes_what_would_alias(rate):
    t = np.arange(rate) / rate
    y = resample(np.sin(2 * np.pi * 100 * t) + np.sin(2 * np.pi * 9000 * t), rate, 12000)
    np.testing.assert_allclose(y[200:3000], np.sin(2 * np.pi * 100 * np.arange(200, 3000) / 12000), atol=0.01)


@pytest.mark.parametrize("front_end", [Raw(), Spectrum()])
def test_gain_offset_and_integer_counts_do_not_matter(front_end):
    clean = noise(6000)
    counts = clean.replace(samples=(clean.samples * 1e6 + 3e7).astype(np.int32))
    np.testing.assert_allclose(front_end(counts), front_end(clean), atol=2e-3)
    np.testing.assert_allclose(front_end(clean.replace(samples=clean.samples * 1e-9)), front_end(clean), atol=2e-3)


@pytest.mark.parametrize("front_end", [Raw(count=100), Spectrum(length=1200, count=100)])
def test_the_original_rate_cannot_be_told(front_end):
    recordings = [noise(10 * rate, rate, seed) for seed, rate in enumerate([12000, 48000] * 2)]
    front_end = front_end.fit(recordings, [])
    x = [front_end(r) for r in recordings]
    if front_end.name == "raw":
        x = [np.abs(np.fft.rfft(windows)).reshape(100, -1)[:, 1:].reshape(100, 30, -1).mean(2) for windows in x]
    y = np.repeat([0, 1], 100)
    assert front_end.rate == 12000
    assert LogisticRegression(max_iter=500).fit(np.concatenate(x[:2]), y).score(np.concatenate(x[2:]), y) < 0.65


def test_windows_span_the_recording():
    signal = noise(5000)
    windows = Raw(length=100, count=7)(signal)
    assert windows.shape == (7, 100)
    assert np.corrcoef(windows[0], signal.signal()[:100])[0, 1] > 0.9999
    assert np.corrcoef(windows[-1], signal.signal()[-100:])[0, 1] > 0.9999


@pytest.mark.parametrize(
    ("recording", "cause"),
    [
        (noise(500), "too short"),
        (noise(9000, 2560), "too low"),
        (noise(9000, None), "--rate"),
        (Recording(np.ones(9000), 12000), "flat"),
        (Recording(np.r_[np.arange(9000), np.nan], 12000), "NaN"),
    ],
)
def test_unusable_recordings_name_the_cause(recording, cause):
    with pytest.raises(InputError, match=cause):
        Raw(rate=12000)(recording)


@given(st.lists(st.sampled_from("abc"), min_size=1, max_size=8), st.floats(0.05, 0.95), st.booleans())
def test_no_sample_is_on_both_sides_of_a_split(labels, fraction, by_time):
    recordings = [Recording(np.arange(100) + 100 * i, label=label) for i, label in enumerate(labels)]
    sides = (splits.by_time if by_time else splits.by_recording)(recordings, fraction)
    samples = np.concatenate([r.signal() for side in sides for r in side])
    assert sorted(samples) == list(range(100 * len(labels)))
    assert all({r.label for r in side} == set(labels) for side in sides)


def test_a_cut_moves_the_onset():
    run = Recording(np.zeros((100, 2)), onset=30)
    assert [run.cut(20, 100).onset, run.cut(50, 100).onset] == [10, 0]
