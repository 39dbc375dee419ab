import os

import pytest
from hypothesis import settings

from harness.data import SHARED

# As in the command and the workers. It must be set before NumPy is loaded.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

settings.register_profile("quick", derandomize=True, deadline=None, max_examples=40, database=None)
settings.load_profile("quick")


@pytest.fixture(scope="session", autouse=True)
def _isolate_settings(tmp_path_factory):
    """Isolate the tests from the developer's settings, models and detector."""
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("MIEN_")]:
            patch.delenv(name)
        patch.setenv("MIEN_DATA_DIR", str(tmp_path_factory.mktemp("data")))
        patch.setenv("MIEN_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture(scope="session")
def shared():
    """The directory of real recordings. Tests that use it are skipped if it is absent."""
    if not SHARED.is_dir():
        pytest.skip("../shared/data is absent")
    return SHARED
