"""The persistent compilation cache of the command and the experiments. The library leaves JAX's settings alone."""

import os
import re
import warnings
from importlib import import_module
from pathlib import Path

MOST_BYTES = 2**29


def keep_compilations() -> None:
    """Keep compiled programs in the user's cache folder, unless JAX has been given a folder already."""
    import jax
    from platformdirs import user_cache_path

    if jax.config.values["jax_compilation_cache_dir"] is None:
        # JAX can evict only entries that were written under a limit, so those have a folder of their own.
        folder = user_cache_path("jfault") / "programs"
        if not os.access(next(p for p in (folder, *folder.parents) if p.exists()), os.W_OK):
            return
        jax.config.update("jax_compilation_cache_dir", str(folder))
        jax.config.update("jax_compilation_cache_max_size", MOST_BYTES)
        _drop_spoilt_entries(folder)
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)
    if jax.__version_info__ < (0, 10, 2):
        # This XLA logs a page about illegal instructions for each program that it loads, though nothing is amiss.
        # Its real errors are raised as exceptions.
        import_module("jaxlib.utils").absl_set_min_log_level(3)


def _drop_spoilt_entries(folder: Path) -> None:
    """JAX warns of an entry that was cut short, on every run, and never writes it again. This deletes it instead."""
    show = warnings.showwarning

    def dropping(message: Warning | str, *where: object, **more: object) -> None:
        if spoilt := re.match(r"Error reading persistent compilation cache entry for '(\w+)'", str(message)):
            for entry in folder.glob(f"{spoilt[1]}-*"):
                entry.unlink(missing_ok=True)
        else:
            show(message, *where, **more)  # type: ignore[arg-type]

    warnings.showwarning = dropping  # type: ignore[assignment]
