"""A picture of a report's first screen.

python -m scripts.screenshot REPORT.html PICTURE.png [WIDTH HEIGHT]
"""

import shutil
import sys
from contextlib import contextmanager
from pathlib import Path

from playwright.sync_api import sync_playwright


@contextmanager
def chromium():
    path = shutil.which("chromium") or shutil.which("google-chrome")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=["--disable-gpu", "--disable-quic"])


def main(report, picture, width=1280, height=860):
    with chromium() as browser:
        page = browser.new_page(viewport={"width": int(width), "height": int(height)})
        page.goto(Path(report).absolute().as_uri())
        page.wait_for_selector("body[data-ready]")
        page.screenshot(path=picture)


if __name__ == "__main__":
    main(*sys.argv[1:])
