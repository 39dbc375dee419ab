import json

import pytest
from typer.testing import CliRunner

from mien import MienError
from mien_service.cli import app


def test_commands_train_evaluate_export_import_and_apply_a_model(gestures, tmp_path, monkeypatch):
    monkeypatch.setenv("MIEN_DATA_DIR", str(tmp_path))

    def run_command(*arguments):
        return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout

    flags, plot_path = ("--region", "frame", "--paper"), tmp_path / "confusion.png"
    output = run_command(
        "train", "emotion", gestures.data, "--name", "g", *flags, "--plot", plot_path
    )
    assert all(text in output for text in ("Unseen people", "Seen people", "joined", "Mean recall"))
    assert plot_path.read_bytes().startswith(b"\x89PNG")
    report = json.loads(run_command("evaluate", "emotion", gestures.data, *flags, "--json"))
    stored = json.loads(run_command("models", "show", "g", "--json"))
    assert stored["report"]["unseen_people"] == report["unseen_people"]
    run_command("models", "export", "g", tmp_path / "copy.mien")
    run_command("models", "delete", "g")
    run_command("models", "import", tmp_path / "copy.mien")
    assert [model["name"] for model in json.loads(run_command("models", "list", "--json"))] == [
        "copy"
    ]
    result = json.loads(
        run_command("emotion", gestures.data / "nod/0.mp4", "--model", "copy", "--json")
    )
    assert (result["label"], result["model"]) == ("nod", "copy")
    with pytest.raises(MienError, match="--paper is for training"):
        run_command("evaluate", "emotion", gestures.data, "--model", "copy", "--paper")
