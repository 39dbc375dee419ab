"""Installing YuNet from the Hugging Face hub."""

import hashlib
import os
from pathlib import Path

import httpx

from mien.core.errors import MienError
from mien.core.settings import LibrarySettings
from mien.faces.yunet import get_installed_path, make_input_size_dynamic

_FILE = "opencv/face_detection_yunet/resolve/main/face_detection_yunet_2023mar.onnx"
SHA256 = "8f2383e4dd3cfbb4553ea8718107fc0423210dc964f9f4280604804ed2552fa4"


def fetch_yunet(settings: LibrarySettings) -> Path:
    """Download and verify the detector, unless it is installed. `HF_ENDPOINT` names a mirror."""
    target = get_installed_path(settings)
    if target.is_file():
        return target
    hub = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
    try:
        response = httpx.get(f"{hub}/{_FILE}", follow_redirects=True, timeout=5)
    except httpx.HTTPError as error:
        raise _make_fetch_error(f"the hub cannot be reached ({error})") from None
    if not response.is_success:
        raise _make_fetch_error(f"the hub answered {response.status_code}")
    if hashlib.sha256(response.content).hexdigest() != SHA256:
        raise _make_fetch_error("the download has the wrong checksum")
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.with_suffix(f".{os.getpid()}")
    partial.write_bytes(make_input_size_dynamic(response.content))
    return partial.replace(target)


def _make_fetch_error(reason: str) -> MienError:
    return MienError("fetch_failed", f"YuNet was not installed: {reason}.")
