# SPDX-License-Identifier: MIT
"""Makes docs/report.png, the README's picture of the first screen of a reference run's report.

Usage: python benchmarks/write_picture.py. It needs chromium, which `./run.sh test` installs.
"""

import io
import shutil
import tempfile
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

import smiscope_analysis as sa

RUN = "qualify"
PICTURE = Path(__file__).parents[1] / "docs/report.png"
WIDTH, COLOURS = 860, 128


def main() -> None:
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        page = sa.write_report(shutil.copytree(sa.reference(RUN), Path(folder, RUN)))
        offline = ["--host-resolver-rules=MAP * ~NOTFOUND"]
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=offline)
        tab = browser.new_page(viewport={"width": WIDTH, "height": 1400}, offline=True)
        tab.goto(page.as_uri())
        bottom = tab.evaluate("document.querySelector('header img').getBoundingClientRect().bottom")
        shot = tab.screenshot(clip={"x": 0, "y": 0, "width": WIDTH, "height": bottom})
    picture = Image.open(io.BytesIO(shot)).convert("RGB")
    picture.quantize(COLOURS, Image.Quantize.MAXCOVERAGE).save(PICTURE, optimize=True)
    print(f"{PICTURE}: {PICTURE.stat().st_size / 1000:.0f} kB")


if __name__ == "__main__":
    main()
