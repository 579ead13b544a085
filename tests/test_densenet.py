import dataclasses

import huggingface_hub
import jax
import numpy as np
import pytest
import tiny_densenet
from benchmarks.densenet import whole_network
from safetensors.numpy import load_file
from scipy.signal import correlate

from jfault.data.recording import Recording
from jfault.errors import MissingDataError
from jfault.frontends.densenet import TrunkMaps, over_images
from jfault.frontends.image import Image, draw
from jfault.nets.densenet_weights import FILE, VARIABLE, Weights


def textbook(tensors, blocks, x):
    """One image, channels first, layer by layer as published."""

    def conv(name, x, stride=1):
        kernels = tensors[f"features.{name}.weight"]
        margin = kernels.shape[-1] // 2
        x = np.pad(x, ((0, 0), (margin, margin), (margin, margin)))
        return np.stack([correlate(x, kernel, "valid", "direct")[0, ::stride, ::stride] for kernel in kernels])

    def norm(name, x):
        parts = ("weight", "bias", "running_mean", "running_var")
        weight, bias, mean, variance = (tensors[f"features.{name}.{part}"][:, None, None] for part in parts)
        return (x - mean) / np.sqrt(variance + 1e-5) * weight + bias

    def patches(x, size):
        return np.lib.stride_tricks.sliding_window_view(x, (size, size), (1, 2))[:, ::2, ::2]

    x = patches(np.pad(norm("norm0", conv("conv0", x, 2)).clip(0), ((0, 0), (1, 1), (1, 1))), 3).max((3, 4))
    for block, layers in enumerate(blocks, 1):
        for layer in range(1, layers + 1):
            name = f"denseblock{block}.denselayer{layer}"
            narrow = conv(f"{name}.conv1", norm(f"{name}.norm1", x).clip(0))
            x = np.concatenate([x, conv(f"{name}.conv2", norm(f"{name}.norm2", narrow).clip(0))])
        if block < len(blocks):
            x = patches(conv(f"transition{block}.conv", norm(f"transition{block}.norm", x).clip(0)), 2).mean((3, 4))
    return norm("norm5", x)


def test_a_small_densenet_equals_the_textbook_form_on_odd_sizes(tmp_path, monkeypatch):
    weights = tiny_densenet.write(tmp_path)
    monkeypatch.setenv(VARIABLE, str(tmp_path))
    images = np.random.default_rng(0).normal(size=(2, 27, 18, 3)).astype(np.float32)
    ours = jax.jit(whole_network, static_argnums=2)(weights.load(), images, weights.blocks)
    maps = np.stack([textbook(load_file(tmp_path / FILE), weights.blocks, x.transpose(2, 0, 1)) for x in images])
    np.testing.assert_allclose(ours["features"], maps.mean((2, 3)), atol=1e-4)
    np.testing.assert_allclose(ours["pooled"], maps.clip(0).mean((2, 3)), atol=1e-4)


def test_the_imagenet_features_equal_timms():
    try:
        path = Weights().path(download=False)
    except MissingDataError:
        pytest.skip("needs the DenseNet-201 weights on disk")
    torch, timm = pytest.importorskip("torch"), pytest.importorskip("timm")
    net = timm.create_model("densenet201").eval()
    net.load_state_dict({name: torch.tensor(value) for name, value in load_file(path).items()})
    images = np.random.default_rng(0).normal(size=(2, 96, 96, 3)).astype(np.float32)
    with torch.no_grad():
        theirs = net.forward_features(torch.tensor(images).permute(0, 3, 1, 2)).mean((2, 3)).numpy()
    ours = jax.jit(whole_network)(Weights().load(), images)["pooled"]
    assert ours.shape == (2, 1920)
    np.testing.assert_allclose(ours, theirs, atol=1e-4)


def test_other_weights_than_those_named_are_refused(tmp_path, monkeypatch):
    weights = dataclasses.replace(tiny_densenet.write(tmp_path), sha256="0" * 64)
    monkeypatch.setenv(VARIABLE, str(tmp_path / FILE))
    with pytest.raises(MissingDataError, match="damaged, or is not"):
        weights.load()
    monkeypatch.setenv(VARIABLE, str(tmp_path / "absent"))
    with pytest.raises(MissingDataError, match="does not exist"):
        weights.load()


def test_without_the_weights_nothing_runs_and_the_error_says_what_to_do(monkeypatch):
    def offline(*args, **options):
        raise ConnectionError

    monkeypatch.delenv(VARIABLE, raising=False)
    monkeypatch.setattr(huggingface_hub, "hf_hub_download", offline)
    with pytest.raises(MissingDataError, match=f"set {VARIABLE}"):
        TrunkMaps(weights=Weights("tests/absent"))(Recording(np.sin(np.arange(2000.0)), rate=1000))


@pytest.mark.parametrize("count", [1, 2, 7])
def test_batches_come_back_whole_and_in_order(count):
    images = np.arange(count * 4.0).reshape(count, 2, 2)
    np.testing.assert_array_equal(over_images(lambda batch: batch + 1, images), images + 1)


@pytest.mark.parametrize("length", [20, 1000])
def test_a_drawing_inks_each_column_between_the_extremes_of_the_line(length):
    size, window = 32, np.random.default_rng(0).normal(size=length).astype(np.float32)
    (picture,) = draw(window[None], size)
    rows = (1 - window / np.abs(window).max()) * (size - 1) / 2
    edges = np.linspace(0, length - 1, size + 1)
    for column in range(size):
        times = np.r_[edges[column : column + 2], np.arange(np.ceil(edges[column]), edges[column + 1])]
        line = np.interp(times, np.arange(length), rows)
        inked = np.flatnonzero(picture[:, column] > 0.5)
        assert (inked[0], inked[-1]) == (round(line.min()), round(line.max()))
        assert picture[:, column].sum() == pytest.approx(np.ptp(line) + 1, abs=0.01)


def test_an_image_ignores_gain_and_offset():
    x = np.random.default_rng(0).normal(size=3000)
    images = Image()(Recording(x, rate=12000))
    assert images.shape == (5, 224, 224) and images.dtype == np.float32
    np.testing.assert_allclose(Image()(Recording(40 * x + 9, rate=12000)), images, atol=1e-3)
