"""The page's upload form, and an emotion result's player, charts and tracks."""

import base64
import re
import shutil

import cv2
import numpy as np
import pytest
from playwright.sync_api import expect
from scipy.io import wavfile
from skimage import data

from harness.clips import draw_face, make_blank_image, make_swaying_frames, write_clip
from harness.service import wait_until
from mien.core.colours import get_label_colours
from mien.emotion.schema import EMOTIONS
from tests.support.browser import (
    analyse_video,
    choose_file,
    count_painted_pixels,
    download_export,
    drop_files,
    fill_options,
    get_button,
    get_chart_pixel,
    seek,
    wait_for_displayed_job,
)

COLOURS = get_label_colours(EMOTIONS)


def to_rgba(colour):
    return (*bytes.fromhex(colour[1:]), 255)


def get_overlay_boxes(page):
    """Return the overlay's boxes in displayed video pixels."""
    return page.evaluate("""() => {
      const media = document.querySelector(".picture :is(video, img)");
      const frame = media.getBoundingClientRect();
      const scale = (media.videoWidth ?? media.naturalWidth) / frame.width;
      return [...document.querySelectorAll(".box")].map((box) => {
        const { x, y, width, height } = box.getBoundingClientRect();
        return [x - frame.x, y - frame.y, width, height].map((side) => Math.round(side * scale));
      });
    }""")


def get_row_boxes(row):
    return [list(face.box) for face in row.faces]


def get_video_time(page):
    return page.locator("video").evaluate("video => video.currentTime")


def test_an_emotion_upload_plays_with_synchronised_boxes(page, client, clip):
    job = client.job(analyse_video(page, clip))
    rows = list(client.rows(job))
    expect(page.locator(".verdict")).to_contain_text(job.result.label)
    assert page.locator("video").get_attribute("src").startswith("blob:")

    assert get_row_boxes(rows[3]) != get_row_boxes(rows[12])
    for index in (12, 3, 25):
        seek(page, rows[index].time + 0.05)
        wait_until(lambda row=rows[index]: get_overlay_boxes(page) == get_row_boxes(row))
        assert get_video_time(page) == pytest.approx(rows[index].time + 0.05, abs=0.02)
    expect(page.locator(".panel")).to_contain_text("not in view")
    face = rows[10].faces[0]
    assert get_chart_pixel(page, 1.05, y=3) == to_rgba(COLOURS[face.label])
    assert get_chart_pixel(page, 2.5, y=100)[3] == 0

    seek(page, 1.05)
    expect(page.locator(".box")).to_contain_text(face.label)
    values = page.locator(".readout .value").all_inner_texts()
    displayed_scores = [int(text.rstrip("%")) / 100 for text in values]
    assert displayed_scores == pytest.approx(list(face.scores.values()), abs=0.0051)
    swatches = page.locator(".readout .swatch")
    colours = swatches.evaluate_all("all => all.map((x) => x.style.getPropertyValue('--colour'))")
    assert colours == list(COLOURS.values())

    [track] = job.result.faces
    mean = track.mean_scores[track.label]
    expect(page.locator(".verdict small")).to_contain_text(f"{mean:.0%} on average")

    get_button(page, "Play").click()
    expect(page.locator(".clock")).to_contain_text("0:03.0 /")
    expect(page.locator(".box")).to_have_count(0)


def test_boxes_align_on_a_rotated_video_with_a_nonzero_start_time(page, client, tmp_path):
    frames = [cv2.rotate(image, cv2.ROTATE_90_CLOCKWISE) for image in make_swaying_frames(20)[0]]
    times = [5 + index / 10 for index in range(20)]
    video = write_clip(tmp_path / "phone.mp4", frames, fps=10, times=times, rotation=90)
    rows = list(client.rows(analyse_video(page, video)))
    seek(page, 0.85)
    assert get_row_boxes(rows[8]) not in ([], get_row_boxes(rows[0]))
    wait_until(lambda: get_overlay_boxes(page) == get_row_boxes(rows[8]))


def test_the_pose_is_drawn_as_displayed_on_a_sideways_video(page, tmp_path):
    frames = [cv2.rotate(image, cv2.ROTATE_90_CLOCKWISE) for image in make_swaying_frames(3)[0]]
    analyse_video(page, write_clip(tmp_path / "sideways.mp4", frames))
    expect(page.locator(".box")).to_be_visible()
    wait_until(lambda: count_painted_pixels(page.locator(".overlay canvas")))
    png = page.locator(".overlay canvas").evaluate("canvas => canvas.toDataURL()").split(",")[1]
    pixels = cv2.imdecode(np.frombuffer(base64.b64decode(png), np.uint8), cv2.IMREAD_COLOR_RGB)
    # The head's up axis is green. On this video it is horizontal.
    height, width = np.ptp(np.argwhere((pixels == to_rgba("#5fe0b0")[:3]).all(axis=2)), axis=0)
    assert width > 2 * height


def test_each_face_has_a_chart_and_a_photo_has_boxes(page, client, tmp_path):
    image = draw_face(
        draw_face(make_blank_image((480, 240)), 120, 110, side=110), 350, 110, smile=1
    )
    result = client.job(analyse_video(page, write_clip(tmp_path / "two.mp4", [image] * 10))).result
    expect(page.locator(".lane[data-track]")).to_have_count(2)
    expect(page.locator(".box")).to_have_count(2)
    other = next(face for face in result.faces if face.track != result.main_track)
    assert other.label != result.label
    page.locator(".lane[data-track] canvas").last.click()
    expect(page.get_by_label(re.compile("Merge face"))).to_have_count(0)
    expect(page.locator(".verdict")).to_contain_text(other.label)

    cv2.imwrite(tmp_path / "two.png", image)
    [row] = client.rows(analyse_video(page, tmp_path / "two.png"))
    wait_until(lambda: sorted(get_overlay_boxes(page)) == sorted(get_row_boxes(row)) != [])
    expect(page.locator(".timeline")).to_be_hidden()
    expect(page.locator(".thumbnail canvas")).to_have_count(2)


def test_channels_are_drawn_and_tracks_are_named_and_merged(page, client, tmp_path):
    """One face, then none, then another."""
    blank = make_blank_image((480, 240))
    frames = [draw_face(blank, 110, 110, roll=15)] * 10 + [blank] * 40
    frames += [np.ascontiguousarray(data.astronaut()[:240, :480, ::-1])] * 20
    page.goto("/")
    choose_file(page, "Video", write_clip(tmp_path / "cut.mp4", frames, fps=10))
    for channel in ("Mesh", "Gaze", "Action units"):
        page.get_by_label(channel, exact=True).check()
    fill_options(page, max_faces="1")
    get_button(page, "Analyse").click()
    job = client.job(wait_for_displayed_job(page))
    assert job.options == {"channels": ["landmarks", "action_units", "gaze"], "max_faces": 1}
    first, second = sorted(job.result.faces, key=lambda face: face.track)

    seek(page, 6.05)
    [row] = client.rows(job, start=6, end=6.05)
    wait_until(lambda: get_overlay_boxes(page) == get_row_boxes(row))
    pose = {name: round(angle) for name, angle in row.faces[0].head_pose}
    pose_text = ", ".join(f"{name} {angle}°" for name, angle in pose.items())
    expect(page.locator(".values")).to_contain_text(pose_text.replace("-", "\u2212"))
    for title in ("Head pose", "Gaze", "Action units"):
        expect(page.locator(".lane-title", has_text=title)).to_be_visible()
    page.get_by_label("Gaze chart").uncheck()
    expect(page.locator(".lane-title", has_text="Gaze")).to_have_count(0)
    overlay = page.locator(".overlay canvas")
    pixel_counts = [count_painted_pixels(overlay)]
    for layer in ("Mesh", "Gaze", "Pose"):
        page.get_by_role("group", name="Overlay").get_by_label(layer).uncheck()
        pixel_counts.append(count_painted_pixels(overlay))
    assert pixel_counts[0] > pixel_counts[1] > pixel_counts[2] > pixel_counts[3] == 0

    thumbnails = page.locator(".thumbnail canvas")
    expect(thumbnails).to_have_count(2)
    for thumbnail in thumbnails.all():
        image = cv2.imdecode(np.frombuffer(thumbnail.screenshot(), np.uint8), cv2.IMREAD_GRAYSCALE)
        assert image[30:-30, 30:-30].std() > 15, "the thumbnail shows the blank background"

    name = "<b>Ana</b>"
    page.get_by_label(f"Name of face {first.track}").fill(name)
    page.keyboard.press("Enter")
    page.get_by_label(f"Merge face {second.track} into").select_option(label=name)
    expect(page.locator(".lane[data-track]")).to_have_count(1)
    expect(page.locator(".box")).to_contain_text(f"{name}: ")
    page.reload()
    expect(page.locator(".lane[data-track] strong")).to_have_text([name])
    scores = [face.scores[second.label] for row in client.rows(job) for face in row.faces]
    headline = page.locator(".verdict small").inner_text()
    assert int(headline.partition("%")[0]) == pytest.approx(100 * np.mean(scores), abs=1)
    get_button(page, "Separate").click()
    expect(page.locator(".lane[data-track]")).to_have_count(2)


def test_the_box_and_the_panel_show_the_same_frame_after_a_pause(page, client, tmp_path):
    frames = [draw_face(make_blank_image(), 120, 105, smile=index % 2) for index in range(2)]
    analyse_video(page, write_clip(tmp_path / "alternating.mp4", frames * 60, fps=30))
    pause_between_frames = """async (video) => {
      await video.play();
      await new Promise((resolve) => video.requestVideoFrameCallback(resolve));
      // This task runs after a frame has been submitted, and before its callback.
      await new Promise((resolve) => setTimeout(resolve, 25 + Math.random() * 30));
      video.pause();
      await new Promise((resolve) => setTimeout(resolve, 100));
      const [label, score] = document.querySelector(".box span").textContent.split(" ");
      const names = [...document.querySelectorAll(".readout .name")];
      const name = names.find((element) => element.textContent === label);
      return [score, name.nextSibling.nextSibling.textContent];
    }"""
    scores = [page.locator("video").evaluate(pause_between_frames) for _ in range(12)]
    assert [box for box, _ in scores] == [panel for _, panel in scores]


def test_options_are_shown_and_never_carried_to_another_file(page, client, clip, tmp_path):
    other = write_clip(tmp_path / "other.mp4", make_swaying_frames(10)[0], fps=10)
    page.goto("/")
    fill_options(page, end="2", baseline="0-1", sample_fps="5")
    choose_file(page, "Video", clip)
    get_button(page, "Analyse").click()
    first_id = wait_for_displayed_job(page)
    options = page.get_by_role("list", name="Options").get_by_role("listitem")
    assert sorted(options.all_inner_texts()) == ["baseline: 0-1", "end: 2", "sample_fps: 5"]

    drop_files(page, other)
    expect(page.locator(".drop.filled:visible")).to_contain_text("other.mp4")
    expect(page.get_by_text("Reset for the new file: end, baseline.")).to_be_visible()
    get_button(page, "Analyse").click()
    assert client.job(wait_for_displayed_job(page)).options == {"sample_fps": 5}

    page.goto(f"/#/jobs/{first_id}")
    page.reload()
    choose_file(page, "Your video", other.rename(tmp_path / clip.name))
    expect(page.locator(".absent")).to_contain_text("It lasts 0:01.0")
    choose_file(page, "Your video", shutil.copy(clip, tmp_path / "renamed.mp4"))
    expect(page.locator(".absent")).to_contain_text("renamed.mp4 may be another recording")
    expect(page.locator(".box")).to_have_count(0)
    get_button(page, "It is the same recording").click()
    page.get_by_role("link", name="Jobs").click()
    expect(page.locator(".jobs > li")).to_have_count(2)
    page.go_back()
    expect(page.locator(".player")).to_contain_text("renamed.mp4 in place of smile.mp4")


def test_a_webcam_recording_is_analysed_and_survives_a_reload(page, client):
    page.goto("/")
    get_button(page, "Record from the webcam").click()
    get_button(page, "Record").click()
    camera = page.locator("video").evaluate_handle("video => video.srcObject")
    expect(page.get_by_role("timer")).to_contain_text(re.compile("0:0[1-9]"))
    page.locator("video").evaluate("""async (video) => {
      for (let count = 0; count < 20; count++)
        await new Promise((resolve) => video.requestVideoFrameCallback(resolve));
    }""")
    get_button(page, "Stop").click()
    with page.expect_download() as download:
        get_button(page, "Save").click()
    assert not camera.evaluate("stream => stream.active")
    get_button(page, "Analyse").click()
    job = client.job(wait_for_displayed_job(page))
    assert job.files == {"video": download.value.suggested_filename}
    assert job.result.frames_decoded > 1
    expect(page.locator(".verdict")).to_have_text("No face")
    expect(page.locator(".readout")).to_have_count(0)
    page.reload()
    expect(get_button(page, "Play")).to_be_enabled()
    seek(page, job.result.duration / 2)
    wait_until(lambda: get_video_time(page) > job.result.duration / 3)
    with page.expect_download() as second_download:
        get_button(page, "Save the recording").click()
    assert second_download.value.path().read_bytes() == download.value.path().read_bytes()

    get_button(page, "Change the file or options").click()
    expect(page.locator(".drop.filled")).to_contain_text(job.files["video"])
    count_recordings = """async () => {
      const [name] = await caches.keys();
      return (await (await caches.open(name)).keys()).length;
    }"""
    assert page.evaluate(count_recordings) == 1
    client.delete(job)
    page.reload()
    wait_until(lambda: page.evaluate(count_recordings) == 0)


def test_the_servers_error_messages_are_displayed(page, client, clip, tmp_path):
    page.goto("/")
    get_button(page, "Analyse").click()
    expect(page.get_by_role("alert")).to_contain_text("choose a file")
    choose_file(page, "Video", clip)
    fill_options(page, start="2", end="1")
    get_button(page, "Analyse").click()
    expect(page.get_by_role("alert")).to_have_text("end=1 must be later than start=2")
    expect(page.locator("summary").first).to_have_text("More options: start, end")

    wavfile.write(tmp_path / "voice.wav", 8000, np.zeros(800, np.int16))
    choose_file(page, "Video", tmp_path / "voice.wav")
    get_button(page, "Analyse").click()
    expect(page.get_by_text("This job failed")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_text(next(client.jobs()).error.detail)
    expect(page.get_by_text("Export the recording again with its video")).to_be_visible()
    get_button(page, "Change the file or options").click()
    expect(page.locator(".drop.filled")).to_contain_text("voice.wav")

    page.goto(f"/#/jobs/{'0' * 32}")
    expect(page.get_by_role("alert")).to_contain_text("no such job")


def test_markup_in_a_file_name_is_rendered_as_text(page, clip, tmp_path):
    name = '<img src=x onerror=alert(1)><b>"quoted" &amp; é 100%.mp4'
    shutil.copy(clip, tmp_path / name)
    page.goto("/")
    injected = page.locator("img[src=x], b")
    choose_file(page, "Video", tmp_path / name)
    expect(page.locator(".drop.filled")).to_contain_text(name)
    get_button(page, "Analyse").click()
    wait_for_displayed_job(page)
    page.reload()
    expect(page.locator("h1")).to_have_text(name)
    expect(page.locator(".absent")).to_contain_text(name)
    expect(injected).to_have_count(0)
    page.get_by_role("link", name="Jobs").click()
    expect(page.locator(".jobs a")).to_have_text(name)
    assert download_export(page, "Rows CSV").suggested_filename.endswith("&amp; é 100%.csv")
    get_button(page, "Delete").click()
    expect(page.get_by_role("dialog")).to_contain_text(name)
    expect(injected).to_have_count(0)


def test_an_unplayable_format_shows_a_notice_and_offers_the_annotated_video(page, client, tmp_path):
    video = write_clip(tmp_path / "old.avi", make_swaying_frames(10)[0], codec="mpeg4")
    page.goto(f"/#/jobs/{client.emotion(video).id}")
    expect(page.locator(".absent")).to_contain_text("Choose old.avi again")
    choose_file(page, "Your video", video)
    expect(page.locator(".absent")).to_contain_text("This browser cannot play this format")
    expect(get_button(page, "Play")).to_be_disabled()
    seek(page, 0.2)
    expect(page.locator(".panel")).to_contain_text("At 0:00.2")
    get_button(page, "Analyse again with a playable copy").click()
    expect(page.get_by_label("Annotated video").first).to_be_checked()
    get_button(page, "Analyse").click()
    wait_for_displayed_job(page)
    seek(page, 0.2)
    get_button(page, "Play the annotated video").click()
    expect(get_button(page, "Play")).to_be_enabled()
    wait_until(lambda: get_video_time(page) > 0.15)
    expect(page.locator(".box")).to_have_count(0)


def test_the_page_is_operable_by_keyboard_alone(page, clip):
    def tab_to(target):
        for _ in range(30):
            page.keyboard.press("Tab")
            if target.evaluate("element => element === document.activeElement"):
                return
        pytest.fail(f"Tab never reaches {target}")

    # Playwright enables file chooser interception asynchronously after the first listener is
    # added, so register one early to avoid a race with the key press.
    page.on("filechooser", lambda _: None)
    page.goto("/")
    tab_to(page.get_by_label("Video", exact=True))
    with page.expect_file_chooser() as chooser:
        page.keyboard.press("Space")
    chooser.value.set_files(clip)
    tab_to(get_button(page, "Analyse"))
    page.keyboard.press("Enter")
    wait_for_displayed_job(page)
    timeline = page.get_by_role("slider", name="Timeline")
    tab_to(timeline)
    for key, time in (("End", "3.00"), ("Shift+ArrowLeft", "2.70"), ("Home", "0.00")):
        page.keyboard.press(key)
        expect(timeline).to_have_attribute("aria-valuenow", time)
    page.keyboard.press("+")
    page.keyboard.press("PageUp")
    expect(timeline).to_have_attribute("aria-valuenow", "0.20")
    page.keyboard.press("Space")
    # Zoomed in to two seconds, the view must scroll to follow the playhead.
    expect(page.get_by_label("Part in view")).to_have_value("1")


def test_downsampling_an_hour_preserves_gaps_and_means(page):
    page.goto("/")
    runs = page.evaluate("""async () => {
      const { Series } = await import("./static/js/result/series.js");
      const series = new Series(1);
      for (let frame = 0; frame < 108000; frame++) {
        const time = frame / 30;
        const isMissing = frame % 1000 === 999 || (time >= 1800 && time < 1890);
        series.add(time, [isMissing ? null : time < 1800 ? frame % 2 : 1]);
      }
      return series.getVisibleRuns({ from: 0, to: 3600, x: (time) => time / 3.6 }, 0);
    }""")
    before, after = runs
    assert (before[-1]["x"], after[0]["x"]) == (pytest.approx(500, abs=0.02), pytest.approx(525))
    assert len(before) + len(after) < 510
    assert all(abs(point["values"][0] - 0.5) < 0.05 for point in before)
    assert all(point["values"] == [1] for point in after)
