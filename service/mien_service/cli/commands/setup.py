"""`mien sample` and `mien fetch`."""

from pathlib import Path
from typing import Annotated

import typer


def write_samples(
    directory: Annotated[Path, typer.Argument(metavar="DIR", file_okay=False)],
    study: Annotated[
        bool, typer.Option("--study", help="Write a simulated study of 12 subjects instead.")
    ] = False,
) -> None:
    """Write small inputs to try: face.mp4, and a simulated RGB and thermal pair."""
    from mien.datasets.sample import write_face_clip
    from mien.datasets.simulation import write_sample_pair
    from mien.datasets.study import write_emotion_study

    if study:
        typer.echo(write_emotion_study(directory))
        return
    directory.mkdir(parents=True, exist_ok=True)
    for path in (write_face_clip(directory / "face.mp4"), *write_sample_pair(directory)):
        typer.echo(path)


def install_detector() -> None:
    """Install the YuNet face detector from the Hugging Face hub."""
    from mien.core.settings import LibrarySettings
    from mien.faces.fetch import fetch_yunet

    typer.echo(f"YuNet is installed at {fetch_yunet(LibrarySettings())}")


def register_commands(app: typer.Typer) -> None:
    app.command("sample")(write_samples)
    app.command("fetch")(install_detector)
