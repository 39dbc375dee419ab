import hashlib
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import cv2
import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

import mien
from harness.clips import draw_face, make_blank_image
from mien.core.settings import LibrarySettings
from mien.faces import fetch, load_detector
from mien.faces.viola_jones import ViolaJones
from mien.networks.detector import DETECTOR_NETWORK_NAME, DETECTOR_WEIGHTS
from mien.networks.face import FACE_NETWORK_NAME


def build_stub_yunet():
    """YuNet's inputs and outputs at its published fixed size. It sees a face in any bright cell."""
    nodes, constants, outputs = [], [], []
    for stride in (8, 16, 32):
        kernel = {"kernel_shape": [stride] * 2, "strides": [stride] * 2}
        nodes.append(helper.make_node("AveragePool", ["input"], [f"p{stride}"], **kernel))
        for kind, gain, bias in (
            ("cls", 1 / 765, [0]),
            ("obj", 0, [stride == 32]),
            ("bbox", 0, [0.5, 0.5, 1, 1]),
            ("kps", 0, [0, 0, 1, 0, 0, 0, 0, 0, 0, 0]),
        ):
            name = f"{kind}_{stride}"
            values = {
                "w": np.full((len(bias), 3, 1, 1), gain, "f4"),
                "b": np.array(bias, "f4"),
                "s": np.array([1, -1, len(bias)]),
            }
            constants += [numpy_helper.from_array(v, name + key) for key, v in values.items()]
            nodes += [
                helper.make_node("Conv", [f"p{stride}", name + "w", name + "b"], [name + "c"]),
                helper.make_node("Transpose", [name + "c"], [name + "t"], perm=[0, 2, 3, 1]),
                helper.make_node("Reshape", [name + "t", name + "s"], [name]),
            ]
            outputs.append(
                helper.make_tensor_value_info(name, 1, [1, (640 // stride) ** 2, len(bias)])
            )
    image = helper.make_tensor_value_info("input", 1, [1, 3, 640, 640])
    graph = helper.make_graph(nodes, "toy", [image], outputs, constants)
    model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", 11)], ir_version=6)
    return onnx.shape_inference.infer_shapes(model).SerializeToString()


@pytest.fixture
def hub(monkeypatch):
    """A stand-in hub on loopback; set its `status` and `body`."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(server.status)
            self.end_headers()
            self.wfile.write(server.body)

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        monkeypatch.setenv("HF_ENDPOINT", f"http://127.0.0.1:{server.server_port}")
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        yield server
        server.shutdown()


def test_yunet_can_be_selected_once_it_is_fetched(hub, tmp_path, monkeypatch):
    settings = LibrarySettings(cache_dir=tmp_path, detector="yunet")
    for hub.status, hub.body, reason in ((403, b"", "403"), (200, b"other", "checksum")):
        with pytest.raises(mien.MienError, match=reason):
            fetch.fetch_yunet(settings)
        with pytest.raises(mien.MienError, match="mien fetch"):
            load_detector(settings)
    hub.body = build_stub_yunet()
    monkeypatch.setattr(fetch, "SHA256", hashlib.sha256(hub.body).hexdigest())
    fetch.fetch_yunet(settings)
    assert load_detector(settings).name == "yunet"
    for choice, name in (("auto", DETECTOR_NETWORK_NAME), ("Viola_Jones", "viola-jones")):
        assert load_detector(LibrarySettings(cache_dir=tmp_path, detector=choice)).name == name


def test_a_fixed_size_yunet_file_is_decoded_at_any_size(tmp_path):
    (tmp_path / "fixed.onnx").write_bytes(build_stub_yunet())
    image = np.zeros((100, 200, 3), np.uint8)
    image[32:64, 128:160] = 255
    (pose,) = load_detector(LibrarySettings(detector=str(tmp_path / "fixed.onnx")))._detect(
        image, 0.9
    )
    assert pose == pytest.approx((144, 48 + 0.06 * 32 * np.e, 1.16 * 32 * np.e, 0), abs=0.1)


@pytest.mark.parametrize(
    ("choice", "message"), [("yunet", "mien fetch"), ("mtcnn", "viola-jones"), (__file__, "not a")]
)
def test_invalid_detector_setting_error_names_the_fix(choice, message):
    with pytest.raises(mien.MienError, match=message):
        load_detector(LibrarySettings(detector=choice))


def test_the_wrong_opencv_wheel_names_the_fix(monkeypatch):
    monkeypatch.delattr(cv2, "CascadeClassifier")
    with pytest.raises(mien.MienError, match="opencv-contrib-python-headless"):
        ViolaJones()


def test_the_default_pipeline_needs_no_contrib_module(tmp_path, monkeypatch):
    monkeypatch.delattr(cv2, "CascadeClassifier")
    monkeypatch.delattr(cv2, "ximgproc")
    cv2.imwrite(tmp_path / "a.png", draw_face(make_blank_image(), 150, 120, 120))
    result = mien.analyze_emotion(tmp_path / "a.png")
    assert (result.detector, result.model) == (DETECTOR_NETWORK_NAME, FACE_NETWORK_NAME)
    assert len(result.faces) == 1
    assert len(DETECTOR_WEIGHTS) < 6e6


def test_all_detectors_return_similar_boxes(shared, tmp_path, monkeypatch):
    cv2.imwrite(tmp_path / "a.png", draw_face(make_blank_image(), 150, 120, 120))
    boxes = {}
    for choice in ("auto", "viola-jones", str(shared / "yunet" / "yunet_n_dynamic.onnx")):
        monkeypatch.setenv("MIEN_DETECTOR", choice)
        result = mien.analyze_emotion(tmp_path / "a.png")
        boxes[result.detector] = result.frames[0].faces[0].box
    for name in ("yunet", "viola-jones"):
        assert boxes[name] == pytest.approx(boxes[DETECTOR_NETWORK_NAME], abs=8)
