"""The page's job list, models and API key, and its layout on a phone."""

import json
import re
import shutil

import cv2
from playwright.sync_api import expect

from harness.clips import make_blank_image
from harness.service import ApiClient, wait_until
from mien_service import Client
from tests.e2e.conftest import OPERATOR_KEY
from tests.support.browser import (
    analyse_video,
    choose_file,
    download_export,
    enter_key,
    fill_options,
    get_button,
    get_horizontal_overflow,
    open_page,
    wait_for_displayed_job,
)


def test_jobs_can_be_watched_cancelled_downloaded_and_deleted(
    page, client, clip, long_clip, tmp_path
):
    page.goto("/#/jobs")
    expect(page.get_by_text("No jobs yet")).to_be_visible()
    finished = client.emotion(clip)
    # In one segment, rows are available from the first frame.
    running = client.emotion(long_clip, wait=False, segment_seconds=3600)
    page.goto(f"/#/jobs/{running.id}")
    expect(page.locator(".waiting")).to_contain_text(re.compile(r"Running \d+%.*frames so far"))
    page.go_back()
    first, second = (page.locator(".jobs > li").nth(index) for index in (0, 1))
    get_button(first, "Cancel").click()
    expect(first).to_contain_text("Cancelled")
    assert client.job(running).status == "cancelled"

    expect(second.locator("li")).to_have_count(7)
    download = download_export(second, "Rows CSV")
    assert download.suggested_filename == "smile.csv"
    expected = client.download(finished, "frames.csv", tmp_path / "rows.csv")
    assert download.path().read_bytes() == expected.read_bytes()

    for row, answer in ((first, "Keep"), (second, "Delete")):
        get_button(row, "Delete").click()
        get_button(page.get_by_role("dialog"), answer).click()
    expect(page.locator(".jobs > li")).to_have_count(1)
    assert [job.id for job in client.jobs()] == [running.id]


def test_jobs_are_searched_and_the_position_is_restored_on_back(page, server, key):
    api = ApiClient(server.url, key)
    photo = cv2.imencode(".png", make_blank_image())[1].tobytes()
    for number in range(12):
        metadata = json.dumps({"site": "Zürich" if number < 10 else "Oslo"})
        api.submit("/v1/emotion", {"video": (f"visit{number}.png", photo)}, metadata=metadata)
    api.run("/v1/emotion", {"video": ("notes.mp4", b"text")})
    page.set_viewport_size({"width": 1000, "height": 500})
    page.goto("/#/jobs")
    links = page.locator(".jobs a")
    page.get_by_label("Status").select_option("failed")
    expect(links).to_have_text(["notes.mp4"])
    page.get_by_label("Search").fill("visit11")
    expect(page.get_by_text("No job matches")).to_be_visible()
    page.get_by_label("Status").select_option("")
    expect(page.locator(".jobs > li")).to_have_text([re.compile("visit11.pngno face.*site: Oslo")])

    page.get_by_label("Search").fill("zurich")
    expect(links).to_have_count(10)
    links.last.scroll_into_view_if_needed()
    position = page.evaluate("scrollY")
    links.last.click()
    wait_for_displayed_job(page)
    page.go_back()
    expect(links).to_have_count(10)
    expect(page.get_by_label("Search")).to_have_value("zurich")
    assert page.evaluate("scrollY") == position > 0


def test_an_upload_shows_progress_and_can_be_cancelled(page, client, long_clip):
    page.goto("/")
    choose_file(page, "Video", long_clip)
    network_conditions = {
        "offline": False,
        "latency": 0,
        "downloadThroughput": -1,
        "uploadThroughput": 100_000,
    }
    page.context.new_cdp_session(page).send("Network.emulateNetworkConditions", network_conditions)
    get_button(page, "Analyse").click()
    bar = page.get_by_role("progressbar", name="Upload")
    wait_until(lambda: 0 < bar.evaluate("bar => bar.value") < 1)
    get_button(page, "Cancel").click()
    expect(get_button(page, "Analyse")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
    assert not list(client.jobs())


def test_the_page_retries_while_the_server_is_unreachable(page, client, clip):
    job = client.emotion(clip)
    page.route("**/v1/jobs/*", lambda route: route.abort())
    page.goto(f"/#/jobs/{job.id}")
    expect(page.get_by_role("alert")).to_contain_text("does not answer")
    page.unroute("**/v1/jobs/*")
    assert wait_for_displayed_job(page) == job.id
    expect(page.get_by_role("alert")).to_have_count(0)


def test_a_model_is_trained_used_and_deleted(page, client, server, talkers, clip, tmp_path):
    page.goto("/#/models")
    choose_file(page, "Training data", shutil.make_archive(tmp_path / "clips", "zip", talkers))
    page.get_by_label("Name").fill("mine")
    page.get_by_text("More options").first.click()
    page.get_by_label("Follow the paper").first.check()
    get_button(page, "Train").click()
    card = page.get_by_role("article", name="mine")
    expect(card).to_contain_text("6 clips of 3 subjects")
    assert next(client.jobs()).options == {"paper": True}
    report = client.model("mine").report
    cells = card.locator("table").first.locator("tbody td").all_inner_texts()
    assert cells == [str(count) for row in report["unseen_people"]["confusion"] for count in row]

    page.get_by_role("link", name="Analyse").click()
    choose_file(page, "Video", clip)
    page.get_by_role("combobox", name="Model").select_option("mine")
    get_button(page, "Analyse").click()
    assert client.job(wait_for_displayed_job(page)).model == "mine"
    assert page.locator(".readout .name").all_inner_texts() == report["labels"]

    page.get_by_role("link", name="Models").click()
    with page.expect_download() as download:
        get_button(card, "Model file").click()
    download.value.save_as(tmp_path / download.value.suggested_filename)
    get_button(card, "Delete").click()
    get_button(page.get_by_role("dialog"), "Delete").click()
    expect(card).to_have_count(0)
    choose_file(page, "Training data", tmp_path / "mine.mien")
    page.get_by_label("Name").fill("copy")
    get_button(page, "Import").click()
    expect(page.get_by_role("article", name="copy")).to_be_visible()
    assert [model.name for model in client.models()] == ["copy"]

    page.get_by_role("link", name="Models").click()
    choose_file(page, "Training data", tmp_path / "clips.zip")
    page.get_by_role("radio", name="Stress").check()
    last_job_id = next(client.jobs()).id
    get_button(page, "Train").click()
    expect(page.get_by_role("alert")).to_contain_text("emotion model copy already has this name")
    assert next(client.jobs()).id == last_job_id

    client.train(talkers, "copy", paper=True, window=1)
    old_version, new_version = client.model("copy").versions
    page.get_by_role("link", name="Analyse").click()
    page.get_by_role("combobox", name="Model").select_option(label="copy, version 1")
    get_button(page, "Analyse").click()
    assert client.job(wait_for_displayed_job(page)).model_version == old_version
    expect(page.get_by_role("list", name="Options")).to_have_text("model: copy, version 1")
    page.get_by_role("link", name="Models").click()
    page.get_by_label("Version", exact=True).select_option(old_version)
    expect(page.get_by_role("article", name="copy")).to_contain_text("version 1 ·")
    get_button(page, "Delete this version").click()
    get_button(page.get_by_role("dialog"), "Delete").click()
    expect(page.get_by_label("Version", exact=True)).to_have_count(0)
    assert client.model("copy").versions == [new_version]

    with Client(server.url, api_key=OPERATOR_KEY) as operator:
        operator.import_model(tmp_path / "mine.mien", name="common")
        try:
            page.reload()
            shared_card = page.get_by_role("article", name="common")
            expect(shared_card.locator(".badge")).to_have_text("Shared")
            expect(shared_card.get_by_role("button")).to_have_text(["Model file"])
        finally:
            operator.delete_model("common")


def test_the_api_key_is_prompted_for_and_persisted_only_on_request(
    browser, server, client, key, clip
):
    client.emotion(clip)
    with open_page(browser, server.url) as page:
        page.goto("/#/jobs")
        dialog = page.get_by_role("dialog")
        enter_key(page, "not-the-key")
        problem = ApiClient(server.url, "not-the-key").http.get("/v1/jobs").json()
        expect(dialog.get_by_role("alert")).to_have_text(problem["detail"])
        enter_key(page, f" {key} ")
        expect(page.locator(".jobs a")).to_have_text("smile.mp4")
        page.reload()
        expect(page.locator(".jobs a")).to_have_text("smile.mp4")
        assert page.evaluate("localStorage.length") == 0

        page.get_by_role("link", name="Analyse").click()
        choose_file(page, "Video", clip)
        fill_options(page, end="2")
        page.get_by_role("button", name="Change the API key").click()
        with page.expect_navigation():
            get_button(dialog, "Forget my key").click()
        expect(dialog).to_contain_text("needs an API key")
        enter_key(page, key, is_remembered=True)
        owner = ApiClient(server.url, key).get("/v1/identity").json()["owner"]
        expect(page.locator("#key-button")).to_have_text(owner)
        expect(page.locator(".drop.filled")).to_have_count(0)
        expect(page.locator("[name=end]")).to_have_value("")

        other_tab = page.context.new_page()
        other_tab.goto("/#/jobs")
        expect(other_tab.locator(".jobs a")).to_be_visible()
        expect(other_tab.locator("#key-button")).to_have_text(owner)
        other_tab.get_by_role("button", name="Change the API key").click()
        enter_key(other_tab, OPERATOR_KEY, is_remembered=True)
        expect(other_tab.locator("#key-button")).to_have_text("operator")
        job_id = analyse_video(page, clip)
        assert next(client.jobs()).id == job_id, "the first tab has kept its own key"


def test_no_view_overflows_a_narrow_viewport_and_dark_mode_applies(page, clip, tmp_path):
    def get_background():
        return page.locator("html").evaluate("root => getComputedStyle(root).backgroundColor")

    page.set_viewport_size({"width": 320, "height": 640})
    analyse_video(page, shutil.copy(clip, tmp_path / f"{'participant' * 12}.mp4"))
    page.locator("summary").click()
    assert get_horizontal_overflow(page) <= 0
    assert page.locator(".menu ul").bounding_box()["x"] >= 0
    for view, selector in (("Jobs", ".jobs a"), ("Models", "article"), ("Analyse", ".drop.filled")):
        page.get_by_role("link", name=view, exact=True).click()
        expect(page.locator(selector)).to_be_visible()
        assert get_horizontal_overflow(page) <= 0, view
    light = get_background()
    page.emulate_media(color_scheme="dark")
    assert get_background() != light
