"""Regenerate docs/page.png from the sample clip. Run by scripts/screenshot."""

import io
from pathlib import Path
from tempfile import TemporaryDirectory

from PIL import Image
from playwright.sync_api import expect

from harness.data import ROOT
from harness.service import run_server
from mien.datasets.sample import write_face_clip
from tests.support.browser import (
    choose_file,
    get_button,
    launch_chromium,
    open_page,
    seek,
    wait_for_displayed_job,
)


def main():
    with (
        TemporaryDirectory() as directory,
        run_server(directory) as server,
        launch_chromium() as browser,
        open_page(browser, server.url, viewport={"width": 1120, "height": 1300}) as page,
    ):
        page.goto("/")
        choose_file(page, "Video", write_face_clip(Path(directory) / "face.mp4"))
        page.get_by_label("Mesh").check()
        get_button(page, "Analyse").click()
        wait_for_displayed_job(page)
        seek(page, 3.3)
        expect(page.locator(".box")).to_contain_text("happiness")
        card = page.locator(".timeline").bounding_box()
        clip = {"x": 0, "y": 0, "width": 1120, "height": card["y"] + card["height"] + 11}
        image = Image.open(io.BytesIO(page.screenshot(clip=clip))).convert("RGB")
    target = ROOT / "docs" / "page.png"
    image.save(target, optimize=True)
    print(target)


if __name__ == "__main__":
    main()
