import pytest

from harness.data import YUNET


@pytest.fixture(params=["auto", "viola-jones", "yunet"])
def detector(request, monkeypatch):
    """Parametrises a test over the detectors. Sets MIEN_DETECTOR and returns its value."""
    if request.param == "yunet":
        request.getfixturevalue("shared")
    choice = str(YUNET) if request.param == "yunet" else request.param
    monkeypatch.setenv("MIEN_DETECTOR", choice)
    return choice
