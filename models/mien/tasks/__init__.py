"""The task table that the worker, the API, the client and the command share.

Importing this package loads no numerical library.
"""

from mien.tasks.models import check_model
from mien.tasks.table import (
    TASKS,
    TRAINING_TASKS,
    InputFile,
    InputPaths,
    Kind,
    Result,
    Row,
    Rows,
    Task,
    TaskName,
    get_task_for_kind,
)

__all__ = [
    "TASKS",
    "TRAINING_TASKS",
    "InputFile",
    "InputPaths",
    "Kind",
    "Result",
    "Row",
    "Rows",
    "Task",
    "TaskName",
    "check_model",
    "get_task_for_kind",
]
