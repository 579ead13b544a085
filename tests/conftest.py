import os
import tempfile
from pathlib import Path

# Set before JAX starts, and inherited by the commands that tests run, so that no test writes to the user's cache.
COMPILED = tempfile.TemporaryDirectory(prefix="jfault-tests-")
os.environ.setdefault("JAX_COMPILATION_CACHE_DIR", COMPILED.name)
os.environ["XDG_CACHE_HOME"] = COMPILED.name
os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.1")

import jax  # noqa: E402
import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

jax.config.update("jax_numpy_dtype_promotion", "strict")
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=20, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    """The folder of the public data sets."""
    folder = os.environ.get("JFAULT_DATA")
    if not folder or not (Path(folder) / "cwru" / "105.mat").exists():
        pytest.skip("needs the public data sets in the folder that JFAULT_DATA names")
    return Path(folder)
