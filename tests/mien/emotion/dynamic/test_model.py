import hashlib
import io
import json
import random
import zipfile
from pathlib import Path

import numpy as np
import pytest

from mien import MienError, analyze_emotion
from mien.emotion.dynamic import model as emotion_model
from mien.emotion.dynamic import network_views
from mien.networks import embedding
from mien.networks.face import FACE_WEIGHTS
from mien.registry.model_file import read_model


def encode_npy(array):
    stream = io.BytesIO()
    np.save(stream, array)
    return stream.getvalue()


def write_modified_model(model, target, members=None, **changes):
    """Copy `model`, replacing zip `members` and JSON values at `__`-separated key paths."""
    with zipfile.ZipFile(model) as archive:
        contents = {name: archive.read(name) for name in archive.namelist()}
    info = json.loads(contents["model.json"])
    for key_path, value in changes.items():
        *parent_keys, last_key = key_path.split("__")
        parent = info
        for key in parent_keys:
            parent = parent[key]
        parent[last_key] = value
    with zipfile.ZipFile(target, "w") as archive:
        for name, content in (
            contents | {"model.json": json.dumps(info)} | (members or {})
        ).items():
            if content is not None:
                archive.writestr(name, content)
    return target


def test_a_model_file_is_plain_arrays_and_json(gestures):
    with np.load(gestures.model, allow_pickle=False) as stored:
        assert json.loads(stored["model.json"])["format_version"] == 1
        assert stored["weights_mhh_eoh_0"].shape == (3, 1920)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"format_version": 2}, "Upgrade Mien"),
        ({"labels": ["a", "a", "b"]}, "repeated"),
        ({"labels": ["a", "b\n", "c"]}, "labels"),
        ({"labels": ["a", "b", "c"]}, "other labels"),
        ({"settings__recipe__rate": 1e9}, "settings"),
        ({"settings__recipe__detector": "/some/file.onnx"}, "settings"),
        ({"settings__recipe__detector": "yunet"}, "names a detector"),
        ({"settings__constants__views": ["mhh_eoh", "embedding"]}, "no embedding"),
        ({"report__unseen_people__confusion": [[1]]}, "report"),
        ({"members": {"model.json": None}}, "not a Mien model"),
        ({"members": {"model.json": "[" * 10**5}}, "model.json"),
        ({"members": {"bias_0.npy": None}}, "no array 'bias_0'"),
        ({"members": {"bias_3.npy": encode_npy(np.zeros(4))}}, "shape"),
        ({"members": {"bias_0.npy": encode_npy([0, np.nan, 0])}}, "not a number"),
        ({"members": {"bias_0.npy": encode_npy(np.array([{}] * 3))}}, "plain numbers"),
        ({"members": {"bias_0.npy": encode_npy(np.zeros(9999))[:200]}}, "not as long"),
        ({"members": {"clip_sharpness_0.npy": encode_npy([[0, 5], [0, -1]])}}, "no negative"),
    ],
)
def test_invalid_model_error_names_the_cause(gestures, tmp_path, changes, cause):
    with pytest.raises(MienError, match=cause) as error:
        emotion_model.load_model(
            write_modified_model(gestures.model, tmp_path / "a.mien", **changes)
        )
    assert error.value.code == "invalid_model"


def test_corrupt_model_gives_an_error_or_the_same_weights(talkers, tmp_path):
    original, rng = Path(talkers.model).read_bytes(), random.Random(0)
    bias, rejected_count = (
        emotion_model.load_model(Path(talkers.model)).levels[0].classifier.bias,
        0,
    )
    for iteration in range(120):
        content = bytearray(
            original if iteration % 6 else original[: rng.randrange(1, len(original))]
        )
        # The zip's directory is at its end.
        content[-rng.randrange(min(1500, len(content)))] = rng.randrange(256)
        (tmp_path / "a.mien").write_bytes(content)
        try:
            loaded = emotion_model.load_model(tmp_path / "a.mien")
        except MienError:
            rejected_count += 1
        else:
            assert np.array_equal(loaded.levels[0].classifier.bias, bias)
    assert rejected_count > 40


def test_wrong_model_kind_is_reported(gestures):
    with pytest.raises(MienError, match="for emotion, not for stress"):
        read_model(Path(gestures.model), "stress")


def test_current_network_digest_is_listed():
    assert hashlib.sha256(FACE_WEIGHTS).hexdigest() in embedding.SHIPPED_NETWORKS


def test_stored_network_runs_only_if_a_release_shipped_it(smilers, tmp_path, monkeypatch):
    clip = smilers.data / "smiling" / "0.mp4"
    before = analyze_emotion(clip, model=smilers.model).scores
    for module in (embedding, network_views):
        monkeypatch.setattr(module, "FACE_WEIGHTS", b"a later release's")
    digest = hashlib.sha256(FACE_WEIGHTS).hexdigest()
    monkeypatch.setattr(embedding, "SHIPPED_NETWORKS", {digest: embedding.ROI_EMBEDDING_NETWORK})
    embedding.get_embedding_specification.cache_clear()
    assert analyze_emotion(clip, model=smilers.model).scores == before
    foreign = {"network.npy": encode_npy(np.frombuffer(FACE_WEIGHTS + b"\0", np.uint8))}
    with pytest.raises(MienError, match="not one that Mien has shipped"):
        emotion_model.load_model(write_modified_model(smilers.model, tmp_path / "a.mien", foreign))
