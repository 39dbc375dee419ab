"""The page's study form and result."""

import re
import shutil
import zipfile

import pytest
from playwright.sync_api import expect

from harness.service import ApiClient
from harness.study import convert_to_workbook
from mien.datasets.study import write_emotion_study
from mien.io.video.suffixes import IMAGE_SUFFIXES, VIDEO_SUFFIXES
from tests.support.browser import (
    download_export,
    drop_files,
    get_button,
    get_horizontal_overflow,
    wait_for_displayed_job,
)


def wait_for_study(page, client):
    """Wait until the displayed study has finished and its figure is drawn, and return its job."""
    expect(page).to_have_url(re.compile(r"#/jobs/\w+$"))
    job = client.wait(page.url.rpartition("/")[2])
    expect(page.locator(".group-figure:not([aria-busy]) .chart")).to_be_visible()
    return job


def get_column(page, title):
    table = page.get_by_role("table", name="Summary")
    position = table.locator("th").all_inner_texts().index(title) + 1
    return table.locator(f"td:nth-child({position})").all_inner_texts()


def parse_numbers(texts):
    return [float(text.replace("\u2212", "-")) for text in texts]


def test_a_dropped_directory_becomes_a_figure_and_a_table(page, client, server, key, tmp_path):
    manifest = write_emotion_study(tmp_path / "pilot", subject_count=4)
    convert_to_workbook(manifest)
    manifest.unlink()
    (tmp_path / "pilot" / "consent.txt").write_text("Private.")
    page.goto("/")
    drop_files(page, tmp_path / "pilot")
    expect(page.get_by_text("12 lines in 4 recordings")).to_be_visible()
    expect(page.get_by_text("not uploaded: consent.txt")).to_be_visible()
    expect(page.get_by_label("subject, line 1", exact=True)).to_have_value("001")
    page.get_by_label("subject, line 12").fill('004, "late"')
    get_button(page, "Analyse the study").click()
    job = wait_for_study(page, client)
    summary = job.result.summary
    expect(page.locator("h1")).to_have_text("pilot")
    assert "consent.txt" not in job.files.values()
    assert get_column(page, "subject") == [record["subject"] for record in summary]
    assert summary[-1]["subject"] == '004, "late"'
    exported = download_export(page, "Summary CSV").path().read_bytes()
    api = ApiClient(server.url, key)
    assert exported == api.get(f"/v1/studies/{job.id}/files/summary.csv").content

    page.get_by_label("Measure").select_option("happiness")
    page.get_by_label("Split by").select_option("Group")
    means = page.locator(".chart .mean")
    expect(means).to_have_count(2)
    expect(page.locator(".chart .subject")).to_have_count(4)
    query = {"event": "joke", "measures": "happiness", "split_by": "Group"}
    series = api.get(f"/v1/studies/{job.id}/timecourse", **query).json()["series"]
    values = [value for group in series for value in group["mean"]]
    points = [x for path in means.all() for x in path.get_attribute("d")[1:-2].split("L")]
    ordinates = [float(point.split(",")[1]) for point in points]
    scale = (min(ordinates) - max(ordinates)) / (max(values) - min(values))
    expected = [max(ordinates) + scale * (value - min(values)) for value in values]
    assert ordinates == pytest.approx(expected, abs=0.2)

    page.get_by_role("radio", name="Peak").check()
    get_button(page, "Sort by happiness").click()
    peaks = sorted((record["happiness_peak"] for record in summary), reverse=True)
    assert parse_numbers(get_column(page, "happiness")) == pytest.approx(peaks, abs=0.00051)
    index = next(i for i, record in enumerate(summary) if record["happiness_peak"] == peaks[0])
    line = job.result.lines[index]
    link = page.get_by_role("table", name="Summary").get_by_role("link").first
    link.click()
    assert wait_for_displayed_job(page).startswith(line.job)
    expect(page.get_by_role("slider", name="Timeline")).to_have_attribute(
        "aria-valuenow", f"{line.start:.2f}"
    )
    expect(page.locator(".event-button")).to_contain_text(line.event)
    expect(get_button(page, "Play")).to_be_enabled()
    page.go_back()
    expect(means).to_have_count(2)
    assert parse_numbers(get_column(page, "happiness")) == pytest.approx(peaks, abs=0.00051)

    page.get_by_text("Edit subjects and events").click()
    page.get_by_label("event, line 2", exact=True).fill("pun")
    page.set_viewport_size({"width": 320, "height": 640})
    get_button(page, "Summarise again").click()
    expect(page.get_by_role("link", name="earlier result")).to_be_visible()
    redefined = wait_for_study(page, client).result.summary
    assert redefined[1]["event"] == "pun"
    assert redefined[1]["happiness_mean"] == summary[1]["happiness_mean"]
    assert get_horizontal_overflow(page) <= 0


def test_two_ordinary_clips_are_a_study_whose_events_are_typed(page, client, clip, tmp_path):
    page.set_viewport_size({"width": 320, "height": 640})
    page.goto("/")
    drop_files(page, *(shutil.copy(clip, tmp_path / f"p{number}.mp4") for number in (10, 9)))
    expect(page.get_by_label("subject, line 1")).to_have_value("p9")
    assert get_horizontal_overflow(page) <= 0
    page.get_by_label("event, line 1").fill("baseline")
    page.get_by_label("end, line 1").fill("1")
    get_button(page, "Add an event after line 1").click()
    page.keyboard.type("smile")
    page.get_by_label("start, line 2").fill("0:01")
    get_button(page, "Give all the first one's events").click()
    (tmp_path / "broken.mp4").write_text("not a video")
    (tmp_path / "empty.mp4").touch()
    drop_files(page, tmp_path / "broken.mp4", tmp_path / "empty.mp4")
    expect(page.get_by_text("6 lines in 4 recordings")).to_be_visible()
    (tmp_path / "other").mkdir()
    (tmp_path / "other" / "p9.mp4").write_text("another file of the same name")
    drop_files(page, tmp_path / "other" / "p9.mp4")
    expect(page.get_by_label("video, line 7")).to_have_value("2/p9.mp4")
    get_button(page, "Remove line 7").click()
    page.get_by_label("New column").fill("site")
    page.keyboard.press("Enter")
    page.get_by_label("site, line 5").fill("007")
    get_button(page, "Analyse the study").click()
    result = wait_for_study(page, client).result
    assert [(line.subject, line.event, line.start) for line in result.lines] == [
        ("p9", "baseline", 0),
        ("p9", "smile", 1),
        ("p10", "baseline", 0),
        ("p10", "smile", 1),
        ("broken", "recording", 0),
        ("empty", "recording", 0),
    ]
    assert result.summary[4]["site"] == "007"
    expect(page.get_by_text("2 lines failed")).to_be_visible()
    expect(page.locator("td.error")).to_have_text(
        [record["error"] for record in result.summary[4:]]
    )

    read_suffixes = "async () => [...(await import('./static/js/file-types.js')).MEDIA_SUFFIXES]"
    suffixes = {f".{suffix}" for suffix in page.evaluate(read_suffixes)}
    assert suffixes == VIDEO_SUFFIXES | IMAGE_SUFFIXES


def test_a_zipped_stress_study_may_lack_an_rgb_video(page, client, pair, tmp_path):
    rgb, thermal = pair
    with zipfile.ZipFile(tmp_path / "lab.zip", "w") as archive:
        archive.writestr("m.csv", f"rgb,thermal\n{rgb.name},{thermal.name}\n,{thermal.name}\n")
        for path in pair:
            archive.write(path, path.name)
    page.goto("/#/study")
    drop_files(page, tmp_path / "lab.zip")
    expect(page.get_by_label("Name", exact=True)).to_have_value("lab")
    page.get_by_label("Name", exact=True).fill("speech task")
    get_button(page, "Analyse the study").click()
    wait_for_study(page, client)
    expect(page.locator("h1")).to_have_text("speech task")
    assert get_column(page, "rgb") == [rgb.name, ""]
    expect(page.get_by_label("Relative to baseline")).to_have_count(0)
    page.get_by_role("link", name=thermal.name).click()
    expect(page.get_by_text("thermal alone")).to_be_visible()
