"""Pages opened from their files in headless Chromium, which is given no network."""

import shutil
from io import BytesIO

import pytest
from PIL import Image

DESKTOP, PHONE = 1280, 360
MARKUP = "<img src=x onerror=alert(1)>&amp;\"'{{7*7}}$\\q$"


@pytest.fixture(scope="module")
def chromium():
    path = next(filter(None, map(shutil.which, ("chromium", "chromium-browser"))), None)
    if not path:
        pytest.skip("the pages are tested in Chromium, and there is none on PATH")
    from playwright.sync_api import sync_playwright

    flags = ["--disable-gpu", "--disable-quic", "--host-resolver-rules=MAP * ~NOTFOUND"]
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=flags)


@pytest.fixture
def visit(chromium):
    """Opens a page. The test fails if it logs anything, opens a dialog or asks for another file."""
    problems, pages = [], []

    def opened(path, width=DESKTOP):
        url = path.absolute().as_uri()
        page = chromium.new_page(viewport={"width": width, "height": 800}, offline=True)
        for event in ("console", "pageerror", "dialog"):
            page.on(event, problems.append)
        page.on("request", lambda r: r.url.startswith((url, "data:")) or problems.append(r.url))
        page.goto(url)
        pages.append(page)
        assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        return page

    yield opened
    for page in pages:
        page.close()
    assert problems == []


def changes(page, slider, value):
    """For each picture, whether moving the slider changes what is on the screen."""

    def pictures():
        screen = Image.open(BytesIO(page.screenshot(full_page=True)))
        boxes = page.locator(".picture").evaluate_all(
            "all => all.map(each => each.getBoundingClientRect().toJSON())"
        )
        return [screen.crop((b["left"], b["top"], b["right"], b["bottom"])) for b in boxes]

    before = pictures()
    page.locator(f"#{slider}").fill(str(value))
    return [old.tobytes() != new.tobytes() for old, new in zip(before, pictures(), strict=True)]
