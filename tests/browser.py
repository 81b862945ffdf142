"""Pages opened from their files in headless Chromium and Firefox, which are given no network."""

import json
import shutil
from io import BytesIO

import pytest
from PIL import Image

DESKTOP, PHONE = 1280, 360
PATIENCE = 600
"""Seconds to wait for a browser: enough to tell a hang from a busy machine."""
MARKUP = "<img src=x onerror=alert(1)>&amp;\"'{{7*7}}$\\q$"
_DRAWN = """new Promise((resolve, reject) => {
    const isDrawn = () => !document.querySelector("canvas") || document.querySelector(".drawn");
    setInterval(() => isDrawn() && resolve(), 20);
    setTimeout(reject, 1000 * PATIENCE);
})""".replace("PATIENCE", str(PATIENCE))


def _installed(*names):
    path = next(filter(None, map(shutil.which, names)), None)
    return path or pytest.skip(f"the pages are tested in {names[0]}, and there is none on PATH")


def _check(page, width):
    page.evaluate(_DRAWN)
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    return page


@pytest.fixture(scope="module")
def chromium():
    path = _installed("chromium", "chromium-browser")
    from playwright.sync_api import sync_playwright

    flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
    flags += ["--disable-background-networking"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=flags, timeout=1000 * PATIENCE)


@pytest.fixture
def visit(chromium):
    """Opens a page. The test fails if it logs anything, opens a dialog or asks for another file."""
    problems, pages = [], []

    def opened(path, width=DESKTOP, **settings):
        url = path.absolute().as_uri()
        size = {"width": width, "height": 800}
        page = chromium.new_page(viewport=size, offline=True, **settings)
        page.set_default_timeout(1000 * PATIENCE)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, problems.append)
        page.on("request", lambda r: r.url.startswith((url, "data:")) or problems.append(r.url))
        page.goto(url)
        pages.append(page)
        return _check(page, width)

    yield opened
    for page in pages:
        page.close()
    assert problems == []


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    path = _installed("firefox-esr", "firefox")
    from tests.firefox import launched

    with launched(path, tmp_path_factory.mktemp("profile")) as browser:
        yield browser


@pytest.fixture(params=["chromium", "firefox"])
def browse(request):
    """Like `visit`, in each browser. Its pages have only the calls that tests/firefox.py lists."""
    if request.param == "chromium":
        yield request.getfixturevalue("visit")
        return
    browser = request.getfixturevalue("firefox")

    def opened(path, width=DESKTOP):
        browser.open(path.absolute().as_uri(), width, 800)
        return _check(browser, width)

    browser.problems.clear()
    yield opened
    assert browser.problems == []


def each(page, selector, script="it.innerText"):
    """What a script gives for each element, `it`, that the selector finds."""
    return page.evaluate(
        f"[...document.querySelectorAll({json.dumps(selector)})].map(it => {script})"
    )


def pictures(page):
    """What is on the screen in the place of each picture."""
    page.evaluate("scrollTo(0, 0)")
    each(page, "#readout", "it.style.position = 'static'")
    screen = Image.open(BytesIO(page.screenshot(full_page=True))).convert("RGB")
    boxes = each(page, ".picture", "it.getBoundingClientRect().toJSON()")
    return [screen.crop((b["left"], b["top"], b["right"], b["bottom"])) for b in boxes]


def changes(page, control, value):
    """For each picture, whether giving a control this value changes what is on the screen."""
    before = pictures(page)
    each(
        page,
        control,
        f"[it.value = {value}, it.dispatchEvent(new Event('input', {{bubbles: true}}))]",
    )
    return [old.tobytes() != new.tobytes() for old, new in zip(before, pictures(page), strict=True)]
