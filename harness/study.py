"""A study's numbers computed with plain pandas, as the reference for Mien's own."""

import csv

import numpy as np
import openpyxl
import pandas as pd
from scipy import stats


def convert_to_workbook(manifest):
    """Save the CSV `manifest` as XLSX, with the subjects as numbers in the format 000."""
    workbook = openpyxl.Workbook()
    with manifest.open(newline="") as file:
        header, *records = csv.reader(file)
    workbook.active.append([name.capitalize() for name in header])
    for record in records:
        workbook.active.append([int(cell) if cell.isdecimal() else cell for cell in record])
        cell = workbook.active.cell(workbook.active.max_row, header.index("subject") + 1)
        cell.number_format = "000"
    workbook.save(path := manifest.with_suffix(".xlsx"))
    return path


def select_event_frames(lines, frames, file_column):
    """Return a row for each line and each of its frames. `frames` needs the column `counts`."""
    merged = lines.reset_index(names="line").merge(frames, left_on=file_column, right_on="file")
    return merged[(merged.start <= merged.time) & (merged.time < merged.end)]


def compute_summary(lines, frames, measures, file_column="video"):
    events = select_event_frames(lines, frames, file_column)
    valid = events[events.counts]
    means, peaks = valid.groupby("line")[measures].mean(), valid.groupby("line")[measures].max()
    baselines = valid[valid.event == "baseline"].groupby("subject")[measures].mean()
    changes = means - baselines.reindex(lines.subject).set_axis(lines.index)
    statistics = [
        means.add_suffix("_mean"),
        peaks.add_suffix("_peak"),
        changes.add_suffix("_change"),
    ]
    fractions = events.groupby("line").counts.mean().rename("valid_fraction")
    return pd.concat([fractions, *statistics], axis=1).reindex(lines.index).astype(float)


def compute_group_course(lines, frames, event, measure, split_by, bin_seconds):
    """Return the mean and its 95% interval by group and bin."""
    events = select_event_frames(lines, frames, "video")
    valid = events[events.counts & (events.event == event)]
    valid = valid.assign(bin=np.floor(((valid.time - valid.start) / bin_seconds).round(6)))
    subjects = valid.groupby([split_by, "bin", "subject"])[measure].mean()
    course = subjects.groupby([split_by, "bin"]).agg(["mean", "sem", "count"])
    half_width = stats.t.ppf(0.975, course["count"] - 1) * course["sem"]
    return course.assign(lower=course["mean"] - half_width, upper=course["mean"] + half_width)


def assert_same_numbers(actual, expected):
    np.testing.assert_allclose(actual[expected.columns].astype(float), expected, atol=2e-6)
