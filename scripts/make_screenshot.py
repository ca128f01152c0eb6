"""Save the screenshot of the search page, with generated people. Requires Chromium."""

import os
import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path
from tempfile import TemporaryDirectory

from playwright.sync_api import sync_playwright

from reid_sdk import Gallery, Model
from reid_train.generate.person import GeneratedPerson
from reid_train.utils.rng import SeededRandom

ROOT = Path(__file__).parents[1]
CAMERAS = "Car park", "Gate", "Lobby"
START_TIME = datetime(2027, 1, 4, 8, tzinfo=UTC)


def create_gallery(file: Path) -> None:
    rng = SeededRandom.from_path("screenshot")
    with Gallery.open(file, Model()) as gallery:
        query_crops = sorted(ROOT.glob("examples/gallery/person00-*"))
        times = [START_TIME + timedelta(minutes=minutes) for minutes in (52, 61, 75)]
        gallery.add(query_crops, camera=CAMERAS, time=times)
        for index in range(150):
            crop = GeneratedPerson("screenshot", index).render_image("visible", rng)
            time = START_TIME + timedelta(hours=rng.uniform(0, 3))
            gallery.add(crop, camera=rng.choice(CAMERAS), time=time)


def save_screenshot(url: str, token: str) -> None:
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), chromium_sandbox=os.geteuid() != 0
        )
        page = browser.new_page(viewport={"width": 1280, "height": 790}, locale="en-GB")
        page.goto(url)
        page.get_by_label("Read token").fill(token)
        page.keyboard.press("Enter")
        page.get_by_label("Description").fill("black jacket, blue jeans")
        page.locator("#file").set_input_files(ROOT / "examples/infrared.png")
        page.get_by_role("button", name="Search").click()
        page.locator("#results li:last-child img[src]").wait_for()
        page.screenshot(path=ROOT / "docs/search-page.jpg", quality=85)


def main() -> None:
    with TemporaryDirectory() as directory:
        create_gallery(file := Path(directory, "site.db"))
        command = [sys.executable, "-m", "reid_cli", "serve", file, "--port", "0"]
        with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as service:
            token, _, url = (service.stdout.readline().split()[-1] for _ in range(3))
            try:
                save_screenshot(url, token)
            finally:
                service.terminate()


if __name__ == "__main__":
    main()
