import io
from typing import get_args

import pytest

from harness.clips import make_blank_image, write_clip
from mien import MienError
from mien.core.context import Context
from mien.registry import model_file
from mien.tasks import TASKS, TRAINING_TASKS, Kind, Result, TaskName, get_task_for_kind

PUBLIC_TASKS = {name: task for name, task in TASKS.items() if not task.is_internal}


def test_declared_names_kinds_and_results_match_the_table():
    assert set(TASKS) == set(get_args(TaskName))
    assert {task.kind for task in TASKS.values()} == set(get_args(Kind))
    assert {task.result_type for task in PUBLIC_TASKS.values()} == set(get_args(Result))
    assert set(TRAINING_TASKS) == set(get_args(model_file.Kind))


@pytest.mark.parametrize("task", PUBLIC_TASKS.values(), ids=PUBLIC_TASKS)
def test_tasks_of_one_kind_share_rows_results_and_exports(task):
    first = get_task_for_kind(task.kind)
    assert (task.row_type, task.result_type) == (first.row_type, first.result_type)
    assert type(task.exporter) is type(first.exporter)


def test_an_unknown_kind_is_reported_as_a_newer_format():
    with pytest.raises(MienError, match="'future'") as raised:
        get_task_for_kind("future")
    assert raised.value.code == "newer_format"


def test_import_refuses_a_file_that_is_not_a_model(tmp_path):
    (path := tmp_path / "a.mien").write_text("not a model")
    task = TASKS["import"]
    with pytest.raises(MienError) as raised:
        task.run({"file": path}, task.options_type(), Context())
    assert raised.value.code == "invalid_model"


def test_cost_is_proportional_to_the_analysed_duration(tmp_path):
    clip = write_clip(tmp_path / "a.mp4", [make_blank_image()] * 40, fps=10)

    def estimate(task_name, **options):
        return TASKS[task_name].estimate_seconds(lambda name: clip.open("rb"), options)

    assert estimate("emotion") == pytest.approx(2 * estimate("emotion", end=2))
    assert estimate("stress") == pytest.approx(2 * estimate("emotion"))


def test_an_unreadable_video_has_a_minimal_cost():
    assert TASKS["emotion"].estimate_seconds(lambda name: io.BytesIO(b"text"), {}) == 0.01
