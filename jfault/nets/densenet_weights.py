"""The ImageNet weights of DenseNet-201, which jfault refers to by name and hash and never stores."""

import hashlib
import os
import re
from dataclasses import dataclass
from functools import cache
from pathlib import Path

import jax
import numpy as np
from flax import traverse_util
from jaxtyping import PyTree

from jfault.errors import MissingDataError
from jfault.nets.densenet import BLOCKS
from jfault.registry import register

FILE = "model.safetensors"
VARIABLE = "JFAULT_DENSENET"
MEAN = np.array([0.485, 0.456, 0.406], np.float32)
SPREAD = np.array([0.229, 0.224, 0.225], np.float32)
_NORM_EPSILON = 1e-5


@register("jfault.densenet-weights")
@dataclass(frozen=True)
class Weights:
    """A DenseNet's weights in timm's format.

    Attributes:
        name: the repository on huggingface.co.
        sha256: of its ``model.safetensors``. No other file is accepted.
        blocks: the layers in each dense block.
    """

    name: str = "timm/densenet201.tv_in1k"
    sha256: str = "0f5db56213cd09ba5b4c53ddcdab0ae1c9a11bbd8fc07f0da71b0c099b2fd971"
    blocks: tuple[int, ...] = BLOCKS

    def path(self, download: bool = True) -> Path:
        """The file that ``JFAULT_DENSENET`` names, or else the one in Hugging Face's cache.

        Only the default weights are ever downloaded, so that a saved model cannot choose what is fetched.
        """
        if local := os.environ.get(VARIABLE):
            path = Path(local).expanduser()
            path = path / FILE if path.is_dir() else path
            if not path.is_file():
                raise MissingDataError(f"{VARIABLE} names {path}, which does not exist; it must be {self._source}")
            return path
        from huggingface_hub import hf_hub_download, try_to_load_from_cache

        if isinstance(cached := try_to_load_from_cache(self.name, FILE), str):
            return Path(cached)
        try:
            return Path(hf_hub_download(self.name, FILE, local_files_only=not (download and self == Weights())))
        except Exception as error:  # The errors of the hub's HTTP client share no base class.
            raise MissingDataError(
                f"the DenseNet weights are not on this machine and could not be downloaded ({type(error).__name__}); "
                f"fetch {self._source} and set {VARIABLE} to its path, or use --recipe tuned, which needs no weights"
            ) from error

    @property
    def _source(self) -> str:
        return f"{FILE} of https://huggingface.co/{self.name}"

    def load(self) -> dict[str, PyTree]:
        """The parameters of the ``trunk`` and the ``tail`` in `jfault.nets.densenet`, read once in a process."""
        return _load(self)


@cache
def _load(weights: Weights) -> dict[str, PyTree]:
    from safetensors.numpy import load

    path = weights.path()
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != weights.sha256:
        raise MissingDataError(
            f"{path} is damaged, or is not {weights._source} with SHA-256 {weights.sha256}; fetch that file again"
        )
    with jax.ensure_compile_time_eval():
        return jax.device_put(_from_timm(load(content), weights.blocks))


def _from_timm(tensors: dict[str, np.ndarray], blocks: tuple[int, ...]) -> dict[str, PyTree]:
    flat = {}
    for key, weight in tensors.items():
        if not (match := re.fullmatch(r"(features\.(.*))\.weight", key)):
            continue
        module = tuple(match[2].replace(".denselayer", "_denselayer").split("."))
        if weight.ndim == 1:
            scale = weight / np.sqrt(tensors[f"{match[1]}.running_var"] + _NORM_EPSILON)
            flat[*module, "scale"] = scale
            flat[*module, "bias"] = tensors[f"{match[1]}.bias"] - scale * tensors[f"{match[1]}.running_mean"]
        elif module == ("conv0",):
            flat[*module, "kernel"] = weight.transpose(2, 3, 1, 0)
        else:
            flat[*module, "kernel"] = weight.transpose(1, 2, 3, 0).reshape(weight.shape[1], -1)
    trunk = traverse_util.unflatten_dict({key: np.ascontiguousarray(value) for key, value in flat.items()})
    tail = {"layer": trunk.pop(f"denseblock{len(blocks)}_denselayer{blocks[-1]}"), "norm": trunk.pop("norm5")}
    return {"trunk": trunk, "tail": tail}
