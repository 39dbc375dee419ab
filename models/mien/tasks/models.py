"""Validation of a model file by the pipeline that would load it."""

from pathlib import Path

from mien.registry.model_file import ModelInfo, read_info


def check_model(path: Path) -> ModelInfo:
    """Load the model file at `path` completely and return its header.

    Raises
    ------
    MienError
        `invalid_model` if the pipeline of the model's kind cannot use the file.
    """
    info = read_info(path)
    if info.kind == "emotion":
        from mien.emotion.dynamic import model as emotion_model

        emotion_model.load_model(path)
    else:
        from mien.stress.methods import model as stress_model

        stress_model.load_model(path)
    return info
