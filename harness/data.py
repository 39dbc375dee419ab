"""Paths of the repository and of the optional real recordings."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
SHARED = ROOT.parent / "shared" / "data"
YUNET = SHARED / "yunet" / "yunet_n_dynamic.onnx"
