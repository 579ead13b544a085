"""The persistent compilation cache of the command and the experiments. The library leaves JAX's settings alone."""

import os


def keep_compilations() -> None:
    """Keep compiled programs in the user's cache folder, unless JAX has been given a folder already."""
    import jax
    from platformdirs import user_cache_path

    if jax.config.values["jax_compilation_cache_dir"] is None:
        folder = user_cache_path("jfault") / "compiled"
        if not os.access(next(p for p in (folder, *folder.parents) if p.exists()), os.W_OK):
            return
        jax.config.update("jax_compilation_cache_dir", str(folder))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0.02)
