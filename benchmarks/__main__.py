"""Measure the figures in the docs and print them as Markdown tables.

    python -m benchmarks                     all speed tables; requires Linux and two idle cores
    python -m benchmarks accuracy            all accuracy tables
    python -m benchmarks speed.emotion       one module; speed.emotion.exports is one table

docs/performance.md describes the data directory.
"""

import argparse
import os
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

# As in the command and the workers. It must be set before NumPy is loaded.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

MODULES = [
    *(f"speed.{name}" for name in ("emotion", "release", "trained", "stress", "study", "service")),
    "speed.startup",
    "speed.load",
    "accuracy.rotation",
    "accuracy.reuse",
    "speed.live",
    *(
        f"accuracy.{name}"
        for name in ("labels", "network", "faces", "geometry", "trained", "pulse", "stress")
    ),
]


def main():
    from benchmarks.common import describe_processor
    from benchmarks.inputs import BenchmarkInputs
    from harness.data import SHARED, YUNET

    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=["speed"])
    parser.add_argument(
        "--data", type=Path, default=SHARED, help="the directory of real recordings"
    )
    parser.add_argument("--clip", type=Path, help="a video with one face, scaled to each size")
    parser.add_argument(
        "--fer2013", type=Path, help="a directory with fer2013.csv and fer2013new.csv"
    )
    parser.add_argument("--fairface", type=Path, help="FairFace's directory of validation images")
    parser.add_argument("--image-count", type=int, help="use only this many of those images")
    parser.add_argument("--yunet", default=str(YUNET) if YUNET.exists() else "yunet")
    parser.add_argument("--keep", type=Path, help="keep the generated clips here for the next run")
    arguments = parser.parse_args()
    tables = {
        f"{module}.{table.__name__.removeprefix('measure_')}": table
        for module in MODULES
        for table in import_module(f"benchmarks.{module}").TABLES
    }
    selected = [
        name
        for name in tables
        if any(f"{name}.".startswith(f"{prefix}.") for prefix in arguments.names)
    ]
    if not selected:
        parser.error(f"choose from {', '.join(tables)}")
    print(f"Processor: {describe_processor()}")
    with TemporaryDirectory() as clip_directory:
        for name in selected:
            print(f"\n## {name}", flush=True)
            with TemporaryDirectory() as scratch_directory:
                os.environ.update(MIEN_DETECTOR="auto", MIEN_DATA_DIR=f"{scratch_directory}/store")
                tables[name](
                    BenchmarkInputs(
                        arguments, arguments.keep or Path(clip_directory), Path(scratch_directory)
                    )
                )


if __name__ == "__main__":
    main()
