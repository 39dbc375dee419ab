import subprocess
import sys

import pytest

# The hook records the variable at the moment of the import, and stops before onnxruntime loads,
# so that a regression cannot send anything.
IMPORT_PROBE = """
import importlib, os, sys

class Probe:
    def find_spec(self, name, path=None, target=None):
        if name == "onnxruntime":
            print(os.environ.get("ORT_DISABLE_TELEMETRY"), flush=True)
            os._exit(0)

sys.meta_path.insert(0, Probe())
importlib.import_module(sys.argv[1])
import onnxruntime
"""

API_PROBE = """
import sys
from unittest.mock import Mock

sys.modules["onnxruntime"] = onnxruntime = Mock()
import mien.networks.runtime
print(onnxruntime.disable_telemetry_events.call_count)
"""


def run_python(script, *arguments):
    command = [sys.executable, "-c", script, *arguments]
    return subprocess.check_output(command, text=True).strip()


@pytest.mark.parametrize(
    "entry_point", ["mien.networks.runtime", "mien_service.cli", "mien_worker.runtime.process"]
)
def test_telemetry_is_disabled_before_onnxruntime_is_imported(entry_point, monkeypatch):
    monkeypatch.delenv("ORT_DISABLE_TELEMETRY", raising=False)
    assert run_python(IMPORT_PROBE, entry_point) == "1"


def test_telemetry_is_also_disabled_through_the_api():
    assert run_python(API_PROBE) == "1"
