"""Running a pipeline from the command: on all cores, with a progress bar."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

from mien.core.context import Context
from mien.core.schema import Options
from mien.core.spool import SpooledAnalysis, spool_analysis
from mien.tasks import InputPaths, Task
from mien_service.cli.backends import Backend
from mien_service.cli.messages import replace_option_names
from mien_service.cli.outputs import OutputWriter
from mien_service.cli.terminal import print_error, show_progress


@contextmanager
def create_temporary_directory() -> Iterator[Path]:
    with TemporaryDirectory(prefix="mien-") as directory:
        yield Path(directory)


@contextmanager
def open_context(description: str) -> Iterator[Context]:
    """Yield a context that uses all cores and reports to a progress bar."""
    with show_progress(description) as report_progress:
        yield Context(report_progress=report_progress, thread_count=os.process_cpu_count() or 1)


def analyze_and_export(
    backend: Backend,
    task: Task,
    writer: OutputWriter,
    inputs: InputPaths,
    options: Options,
    directory: Path,
) -> SpooledAnalysis:
    """Run `task` with its rows spooled to `directory`, print its warnings and write its exports."""
    source = next(inputs[file.name] for file in task.inputs if file.name in inputs)
    with open_context(source.name) as context:
        run = partial(backend.run_analysis, task, inputs, options)
        analysis = spool_analysis(run, context, directory)
    for warning in analysis.result["warnings"]:
        print_error(f"{source}: warning: {replace_option_names(warning)}")
    if task.exporter:
        writer.write_exports(task.exporter, source, analysis)
    return analysis
