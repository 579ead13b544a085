"""What jfault asks of a network, and the one place that calls one."""

from collections.abc import Callable, Mapping
from functools import partial

import jax
import jax.numpy as jnp
from flax import linen as nn, struct
from jax import Array
from jaxtyping import PyTree

from jfault.errors import JfaultError, UsageError
from jfault.ops.convolution import convolve

CONTRACT = (
    "A network is a Flax module whose __call__(self, x, train) takes a batch of examples and returns a dict of "
    'activations, each with a row per example: "logits" with a column per class, "features", and any others. With '
    "train=False it uses no randomness and changes no variable"
)

Activations = dict[str, Array]


def initial(net: nn.Module, key: Array, x: Array) -> PyTree:
    """New variables for examples like those of ``x``, which may be empty."""
    return net.init(key, jnp.zeros((1, *x.shape[1:]), jnp.float32), train=True)


def _with_fast_convolutions(
    call: Callable[..., Array], args: PyTree, kwargs: PyTree, context: nn.module.InterceptorContext
) -> Array:
    """Runs Flax's own ``nn.Conv`` as `jfault.nets.Conv`, without which its training would crawl on a CPU."""
    layer = context.module
    if isinstance(layer, nn.Conv) and not (layer.conv_general_dilated or layer.conv_general_dilated_cls):
        object.__setattr__(layer, "conv_general_dilated", convolve)
    return call(*args, **kwargs)


def in_training(
    net: nn.Module, variables: PyTree, x: Array, key: Array, held: Mapping[str, Array | bool] | None = None
) -> tuple[Activations, PyTree]:
    """The activations with dropout on, and the variables after it, whose running statistics have moved.

    Where ``held`` is true for a top-level layer, its batch norms use their running statistics and leave them alone.
    That flag may be traced, so that one ``vmap`` covers every frozen depth.
    """
    flags = {name: flag for name, flag in (held or {}).items() if flag is not False}

    def hold(call: Callable[..., Array], args: PyTree, kwargs: PyTree, context: nn.module.InterceptorContext) -> Array:
        layer, method = context.module, context.method_name
        if not (isinstance(layer, nn.BatchNorm) and method == "__call__" and flags.keys() & layer.path[:1]):
            return call(*args, **kwargs)
        still = layer.clone(use_running_average=True, parent=None).apply(layer.variables, args[0])
        return jnp.where(flags[layer.path[0]], still, call(*args, **kwargs))  # type: ignore[arg-type]

    moving = [name for name in variables if name != "params"]
    told = variables | {"held": {name: {"flag": flag} for name, flag in flags.items()}}
    with nn.intercept_methods(hold), nn.intercept_methods(_with_fast_convolutions):
        activations, moved = net.apply(told, x, train=True, rngs=key, mutable=moving)
    return activations, variables | {name: kept(flags, variables[name], moved[name]) for name in moving}


def with_statistics_of(net: nn.Module, variables: PyTree, x: Array) -> PyTree:
    """The variables with each batch norm's mean and variance replaced by those of its input on these examples."""

    def measure(call: Callable[..., Array], args: PyTree, kwargs: PyTree, at: nn.module.InterceptorContext) -> Array:
        layer = at.module
        if not (isinstance(layer, nn.BatchNorm) and at.method_name == "__call__" and layer.path):
            return call(*args, **kwargs)
        fresh = layer.clone(use_running_average=False, momentum=0.0, parent=None)
        normalised, measured = fresh.apply(layer.variables, args[0], mutable="batch_stats")
        for name, value in measured["batch_stats"].items():
            layer.put_variable("batch_stats", name, value)
        return normalised

    with nn.intercept_methods(measure):
        return variables | net.apply(variables, x, train=False, mutable="batch_stats")[1]


def kept(flags: Mapping[str, Array | bool], before: PyTree, after: PyTree) -> PyTree:
    """A collection of variables, in which each top-level layer whose flag is true stays bit for bit as it was."""
    choose = {name: partial(jnp.where, flags[name]) for name in flags if name in after}
    return after | {name: jax.tree.map(choose[name], before[name], after[name]) for name in choose}


def in_batches(function: Callable[[Array], PyTree], x: Array, size: int = 128) -> PyTree:
    """``function(x)``, for a function that treats examples apart, with the memory of one batch."""
    if len(x) <= size:
        return function(x)
    padded = jnp.pad(x, [(0, -len(x) % size)] + [(0, 0)] * (x.ndim - 1), mode="edge")
    parts = jax.lax.map(function, padded.reshape(-1, size, *x.shape[1:]))
    return jax.tree.map(lambda part: part.reshape(-1, *part.shape[2:])[: len(x)], parts)


def activations(net: nn.Module, variables: PyTree, x: Array, *names: str) -> tuple[Array, ...]:
    """Some of a trained network's activations, as one flat row for each of any number of examples."""

    def chosen(batch: Array) -> tuple[Array, ...]:
        every: PyTree = net.apply(variables, batch, train=False)
        return tuple(every[name].reshape(len(batch), -1) for name in names)

    return in_batches(chosen, x)


class _Trial(struct.PyTreeNode):
    """A run of a network in both modes, which ``jit`` traces once for each network, even one that cannot be hashed."""

    net: nn.Module = struct.field(pytree_node=False)
    classes: int = struct.field(pytree_node=False)

    def run(self, x: Array) -> tuple[Activations, PyTree]:
        import chex

        net, classes, key = self.net, self.classes, jax.random.key(0)
        variables = initial(net, key, x)
        found: PyTree
        for found in (net.apply(variables, x, train=False), in_training(net, variables, x, key)[0]):
            if not isinstance(found, Mapping) or not {"features", "logits"} <= found.keys():
                raise TypeError(f"it returned {list(found) if isinstance(found, Mapping) else 'no dict'}")
            chex.assert_shape(found["logits"], (len(x), classes), custom_message=f"for the logits of {classes} classes")
            chex.assert_tree_shape_prefix(found, (len(x),))
        return dict(found), variables["params"]


def check(net: nn.Module, shape: tuple[int, ...], classes: int) -> tuple[list[str], list[str]]:
    """The names of a network's activations and of its top-level layers, or an error that states the contract."""
    try:
        examples = jax.ShapeDtypeStruct((8, *shape), jnp.float32)
        found, params = jax.jit(_Trial.run).eval_shape(_Trial(net, classes), examples)
    except JfaultError:
        raise
    except Exception as error:  # A user's code can fail in any way.
        cause = f"{type(error).__name__}: {' '.join(str(error).split())[:300]}"
        raise UsageError(f"{type(net).__name__} fails on examples of shape {shape} ({cause}). {CONTRACT}") from error
    return list(found), list(params)
