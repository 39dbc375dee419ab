"""Headless Chromium, and user actions on the page."""

import shutil
from contextlib import contextmanager

from playwright.sync_api import expect, sync_playwright

_CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
]
expect.set_options(timeout=25 * 1000)


@contextmanager
def launch_chromium(*flags):
    executable = shutil.which("chromium") or shutil.which("chromium-browser")
    assert executable, "The page tests need chromium or chromium-browser on PATH."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=executable, args=[*_CHROMIUM_FLAGS, *flags]
        )
        yield browser
        browser.close()


@contextmanager
def open_page(browser, url, **options):
    """Yield a page; fail on a script error, a CSP violation or a cross-origin request."""
    violations = []
    options = {"viewport": {"width": 1280, "height": 1200}, **options}
    with browser.new_context(base_url=url, **options) as context:
        context.set_default_timeout(25 * 1000)
        page = context.new_page()
        page.on("pageerror", lambda error: violations.append(error.stack))
        page.on(
            "console",
            lambda message: "Security Policy" in message.text and violations.append(message.text),
        )
        own_origins = (url, f"blob:{url}")
        page.on(
            "request",
            lambda request: request.url.startswith(own_origins) or violations.append(request.url),
        )
        yield page
    assert not violations


def get_button(page, name):
    return page.get_by_role("button", name=name, exact=True)


def choose_file(page, label, file):
    page.get_by_label(label, exact=True).set_input_files(file)


def drop_files(page, *files):
    """Drop files on the page, as from a file manager."""
    data = {"items": [], "files": [str(file) for file in files], "dragOperationsMask": 1}
    session = page.context.new_cdp_session(page)
    for event_type in ("dragEnter", "dragOver", "drop"):
        session.send(
            "Input.dispatchDragEvent", {"type": event_type, "x": 200, "y": 200, "data": data}
        )


def fill_options(page, **values):
    """Open the visible form's options and enter `values`, by the API's names."""
    page.locator("details.more:visible").first.evaluate("details => details.open = true")
    for name, value in values.items():
        page.locator(f"[name={name}]:visible").fill(value)
    page.keyboard.press("Tab")


def download_export(scope, name):
    """Choose `name` in the Download menu within `scope`, and return the download."""
    scope.locator("summary", has_text="Download").click()
    with getattr(scope, "page", scope).expect_download() as download:
        get_button(scope, name).click()
    return download.value


def enter_key(page, key, is_remembered=False):
    dialog = page.get_by_role("dialog")
    dialog.get_by_label("Remember").set_checked(is_remembered)
    dialog.get_by_label("API key").fill(key)
    page.keyboard.press("Enter")


def get_horizontal_overflow(page):
    return page.evaluate("document.documentElement.scrollWidth - innerWidth")


def count_painted_pixels(canvas):
    script = """canvas => canvas.getContext("2d").getImageData(0, 0, canvas.width, canvas.height)
      .data.filter((value, index) => index % 4 === 3 && value).length"""
    return canvas.evaluate(script)


def wait_for_displayed_job(page):
    """Wait until all rows of the displayed job are loaded, and return its id."""
    expect(page.locator("[data-rows=loaded]")).to_be_visible()
    return page.url.rpartition("/")[2]


def analyse_video(page, video):
    page.goto("/")
    choose_file(page, "Video", video)
    get_button(page, "Analyse").click()
    return wait_for_displayed_job(page)


def get_timeline_point(page, seconds):
    """Return the viewport coordinates of `seconds` on the unzoomed timeline."""
    timeline = page.get_by_role("slider", name="Timeline")
    timeline.scroll_into_view_if_needed()
    box, duration = timeline.bounding_box(), float(timeline.get_attribute("aria-valuemax"))
    return box["x"] + box["width"] * seconds / duration, box["y"] + 60


def seek(page, seconds):
    page.mouse.click(*get_timeline_point(page, seconds))


def drag_span(page, start, end):
    page.mouse.move(*get_timeline_point(page, start))
    page.mouse.down()
    page.mouse.move(*get_timeline_point(page, end), steps=3)
    page.mouse.up()


def get_chart_pixel(page, seconds, y, lane=0):
    """Return the RGBA of the pixel at `seconds`, `y` pixels below the top of chart `lane`."""
    x, _ = get_timeline_point(page, seconds)
    script = """async (canvas, [x, y]) => {
      await new Promise(requestAnimationFrame);
      x -= canvas.getBoundingClientRect().left;
      return [...canvas.getContext("2d").getImageData(x, y, 1, 1).data];
    }"""
    return tuple(page.locator(".lane canvas").nth(lane).evaluate(script, [x, y]))
