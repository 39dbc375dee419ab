"""The page's stress result and its rescore form."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from harness.clips import write_clip
from harness.pulse import generate_face_frames
from mien.datasets.simulation import Simulation, draw_scene
from tests.support.browser import (
    choose_file,
    download_export,
    drag_span,
    drop_files,
    fill_options,
    get_button,
    get_chart_pixel,
    seek,
    wait_for_displayed_job,
)


def test_a_dropped_pair_is_scored_and_then_rescored_with_dragged_spans(page, client, pair):
    page.goto("/")
    drop_files(page, *reversed(pair))
    get_button(page, "Analyse").click()
    job = client.job(wait_for_displayed_job(page))
    assert job.files == {"rgb": "visible.mp4", "thermal": "flir.mp4"}
    expect(page.locator(".verdict")).to_have_text("stressed")
    expect(page.locator(".lane-title").nth(1)).to_contain_text("not degrees")
    unshaded, shaded = (get_chart_pixel(page, seconds, y=80) for seconds in (10, 24))
    assert shaded[0] - shaded[2] > 30 > unshaded[0] - unshaded[2]
    assert len({get_chart_pixel(page, 32, y) for y in range(60, 68)}) == 2, "a gap is hatched"

    seek(page, 24.1)
    [row] = client.rows(job, start=24, end=24.1)
    expect(page.locator(".box")).to_have_text(f"stressed {row.score:+.2f}")
    scores = (row.score, row.thermal_score, row.rgb_score)
    values = page.locator(".readout .value").all_inner_texts()
    assert [float(x.replace("\u2212", "-")) for x in values] == pytest.approx(scores, abs=0.0051)
    seek(page, 32)
    expect(page.locator(".panel")).to_contain_text("No score here: no thermal frame")

    page.get_by_label("Baseline spans").fill("100-200")
    get_button(page, "Rescore").click()
    expect(page.get_by_role("alert")).to_be_visible()
    failed = next(client.jobs())
    expect(page.get_by_role("alert")).to_have_text(failed.error.detail)
    expect(page.get_by_label("Baseline spans")).to_have_value("100-200")
    page.goto(f"/#/jobs/{failed.id}")
    page.get_by_role("link", name="Back to the earlier result").click()
    assert wait_for_displayed_job(page) == job.id

    drag_span(page, 12, 2)
    get_button(page, "Rescore").click()
    expect(page.get_by_role("link", name="earlier result")).to_be_visible()
    second = client.job(wait_for_displayed_job(page))
    assert (second.source_job, second.result.baseline) == (job.id, [(2, 12)])
    expect(get_button(page, "Play")).to_be_enabled()

    page.get_by_role("radio", name="Calm").check()
    get_button(page, "Rescore").click()
    expect(page.get_by_role("alert")).to_contain_text("Mark a calm and a stressed span")
    assert next(client.jobs()).id == second.id
    drag_span(page, 1, 7)
    drag_span(page, 8, 14)
    get_button(page, "Rescore").click()
    expect(page.get_by_role("alert")).to_contain_text("Mark a stressed span")
    page.get_by_role("radio", name="Stressed").check()
    drag_span(page, 20, 22)
    get_button(page, "Clear stressed").click()
    seek(page, 18)
    for key in ("Enter", "PageUp", "PageUp", "PageUp", "Enter"):
        page.keyboard.press(key)
    get_button(page, "Rescore").click()
    expect(page.locator(".panel")).to_contain_text("Calibrated")
    third = client.job(wait_for_displayed_job(page)).result
    assert (third.calm, third.stressed) == ([(1, 7), (8, 14)], [(18, 28.2)])

    page.get_by_role("link", name="Jobs").click()
    calibrated, rescored, _, original = (page.locator(".jobs > li").nth(x) for x in range(4))
    expect(calibrated).to_contain_text(re.compile("Calibrated.*calm: 1-7, 8-14.*stressed: 18-28.2"))
    expect(rescored).to_contain_text("Against a rest span · baseline: 2-12")
    expect(rescored.locator(".badge")).to_have_text(second.result.label)
    downloads = [download_export(item, "Rows CSV") for item in (calibrated, rescored, original)]
    assert len({download.suggested_filename for download in downloads}) == 3


def test_breathing_and_pulse_are_charted_against_their_rest_rates(page, client, tmp_path):
    simulation = Simulation(seconds=70, cooling=0, breathing_rate=15, thermal_fps=3)
    frames = np.stack(list(simulation.generate_thermal_frames(draw_scene())))
    np.savez(tmp_path / "session.npz", frames)
    page.goto("/")
    drop_files(page, tmp_path / "session.npz")
    expect(page.get_by_role("radio", name="Stress")).to_be_checked()
    fill_options(page, thermal_fps="3", baseline="0-30")
    get_button(page, "Analyse").click()
    job = client.job(wait_for_displayed_job(page))
    assert job.files == {"thermal": "session.npz"}
    expect(page.locator("h1")).to_have_text("session.npz")
    expect(page.locator("[data-rate]")).to_have_count(1)
    expect(page.locator("[data-rate=breathing]")).to_contain_text("at rest: 15")
    seek(page, 40)
    expect(page.locator(".values")).to_contain_text(re.compile(r"15 per minute, .0 from rest"))

    face_frames = generate_face_frames(np.arange(240) / 15, pulse=0.02, bpm=78)
    page.get_by_role("link", name="Analyse").click()
    choose_file(page, "RGB video", write_clip(tmp_path / "face.mp4", face_frames, fps=15))
    fill_options(page, baseline="0-10")
    get_button(page, "Analyse").click()
    assert client.job(wait_for_displayed_job(page)).result.rest_pulse == pytest.approx(78, abs=0.5)
    expect(page.locator("[data-rate=pulse]")).to_contain_text("at rest: 78")
    seek(page, 8)
    expect(page.locator(".values")).to_contain_text(re.compile(r"78 bpm, .0 from rest"))
