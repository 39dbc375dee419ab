import numpy as np
import pytest
from pydantic import BaseModel

from mien.core.context import Context
from mien.core.errors import MienError
from mien.core.settings import LibrarySettings
from mien.registry.model_file import write_model
from mien.registry.store import Registry, locate_model


class EmptySection(BaseModel):
    pass


def write_model_file(path, weight):
    arrays = {"weights": np.full(3, weight)}
    write_model(path, "emotion", ["a", "b"], EmptySection(), EmptySection(), arrays)
    return path


@pytest.fixture
def model_file(tmp_path):
    return write_model_file(tmp_path / "first.mien", 1)


@pytest.fixture(params=["local", "remote"])
def root(request, tmp_path):
    return str(tmp_path) if request.param == "local" else f"memory://{tmp_path}"


def test_reusing_a_name_adds_a_version_and_keeps_the_old_one(root, model_file, tmp_path):
    registry, second_file = Registry(root), write_model_file(tmp_path / "second.mien", 2)
    first = registry.add_model("mine", model_file)
    assert registry.add_model("mine", model_file) == first
    second = registry.add_model("mine", second_file)
    assert second.versions == [first.version, second.version]
    context = Context(LibrarySettings(media_url=root, cache_dir=tmp_path / "cache"))
    for reference, expected in (("mine", second_file), (f"mine@{first.version}", model_file)):
        assert locate_model(reference, context).read_bytes() == expected.read_bytes()
    registry.delete_model(f"mine@{second.version}")
    assert registry.list_models() == [first]
    registry.delete_model("mine")
    assert registry.list_models() == []


def test_owners_see_their_own_models_and_the_shared_ones(root, model_file):
    ann, bob = Registry(root, "../ann"), Registry(root, "bob")
    Registry(root).add_model("common", model_file)
    ann.add_model("private", model_file)
    visible = [(model.name, model.shared) for model in ann.list_models()]
    assert visible == [("common", True), ("private", False)]
    assert [model.name for model in bob.list_models()] == ["common"]
    for name, expected_code in (("private", "model_not_found"), ("common", "model_is_shared")):
        with pytest.raises(MienError) as error:
            bob.delete_model(name)
        assert error.value.code == expected_code
    operator_context = Context(LibrarySettings(media_url=root))
    assert locate_model("private", operator_context).exists()
    bob.add_model("private", model_file)
    with pytest.raises(MienError, match="Several owners"):
        locate_model("private", operator_context)


@pytest.mark.parametrize("name", ["", "../x", "a/b", "a@1", ".hidden", "Default", "x" * 65, "a\n"])
def test_invalid_name_is_rejected(tmp_path, model_file, name):
    with pytest.raises(MienError, match="name: use"):
        Registry(str(tmp_path)).add_model(name, model_file)


def test_file_without_a_model_header_is_not_stored(tmp_path):
    (file := tmp_path / "notes.txt").write_text("text")
    with pytest.raises(MienError, match="not a Mien model"):
        Registry(str(tmp_path)).add_model("mine", file)
    assert not Registry(str(tmp_path)).has_model("mine")


def test_untrusted_context_cannot_name_a_local_file(model_file):
    assert locate_model(str(model_file), Context()) == model_file
    with pytest.raises(MienError, match="no model named"):
        locate_model(str(model_file), Context(is_trusted=False))


@pytest.mark.parametrize("owner", [None, "ann"])
def test_model_cannot_hide_one_of_another_kind(root, model_file, tmp_path, owner):
    write_model(tmp_path / "stress.mien", "stress", ["a", "b"], EmptySection(), EmptySection(), {})
    expected = Registry(root).add_model("mine", model_file)
    with pytest.raises(MienError, match="'mine' is a model for emotion"):
        Registry(root, owner).add_model("mine", tmp_path / "stress.mien")
    assert Registry(root, owner).list_models() == [expected]
