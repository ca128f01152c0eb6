"""The search page, in Chromium."""

import os
import shutil
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest
from PIL import Image
from playwright.sync_api import expect, sync_playwright
from starlette.applications import Starlette
from starlette.routing import Mount

from reid_sdk.service.app import application
from reid_sdk.service.server import HttpServer

DISPATCH_FILE_EVENT = """async ([eventType, content]) => {
    const data = new DataTransfer();
    data.items.add(new File([Uint8Array.from(atob(content), (c) => c.charCodeAt(0))], "a.png"));
    const options = { dataTransfer: data, clipboardData: data, bubbles: true };
    const EventClass = eventType == "drop" ? DragEvent : ClipboardEvent;
    document.body.dispatchEvent(new EventClass(eventType, options));
}"""
expect.set_options(timeout=30_000)


@pytest.fixture(scope="module")
def browser():
    if not (executable := shutil.which("chromium") or shutil.which("google-chrome")):
        pytest.skip("Chromium is not installed")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(
            executable_path=executable, chromium_sandbox=os.geteuid() != 0
        )


@contextmanager
def open_page(browser, service):
    """Sign in. A script error, a dialog or a request outside the service fails the test."""
    with browser.new_context(timezone_id="Asia/Tokyo", locale="en-GB") as context:
        page, errors = context.new_page(), []
        page.on("pageerror", lambda error: errors.append(error))
        page.on("dialog", lambda dialog: errors.append(dialog))
        page.on(
            "request",
            lambda request: (
                request.url.startswith((service.url, "blob:")) or errors.append(request.url)
            ),
        )
        page.goto(service.url)
        page.get_by_label("Read token").fill(service.read_token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("status")).to_contain_text("Give a picture")
        yield page
        assert not errors


@pytest.fixture
def page(browser, service):
    with open_page(browser, service) as page:
        yield page


@pytest.fixture
def frame_path(examples, tmp_path):
    frame = Image.new("RGB", (640, 320), "olive")
    frame.paste(Image.open(examples / "query.png").resize((128, 256)), (256, 32))
    frame.save(tmp_path / "frame.png")
    return tmp_path / "frame.png"


def submit_search(page, action=None):
    with page.expect_response("**/search") as response_info:
        (action or page.get_by_role("button", name="Search").click)()
    expect(page.locator("#output")).to_have_attribute("aria-busy", "false")
    return response_info.value.request.post_data_json, response_info.value.json()


def drag_mouse(page, target, *points):
    bounds = page.locator(target).bounding_box()
    for index, (x, y) in enumerate(points):
        page.mouse.move(bounds["x"] + x * bounds["width"], bounds["y"] + y * bounds["height"])
        if not index:
            page.mouse.down()
    page.mouse.up()


@pytest.mark.parametrize("event_type", ["drop", "paste"])
def test_image_with_dragged_box_finds_person(page, frame_path, event_type):
    page.evaluate(DISPATCH_FILE_EVENT, [event_type, b64encode(frame_path.read_bytes()).decode()])
    submit_search(page)
    expect(page.locator("#error")).to_contain_text("whole frame")
    drag_mouse(page, "#box-editor", (0.6, 0.9), (0.4, 0.1))
    body, result = submit_search(page)
    assert body["boxes"][0] == pytest.approx([256, 32, 384, 288], abs=3)
    assert result["matches"][0]["track"] == 0
    expect(page.locator("#results img").first).to_have_js_property("naturalWidth", 64)
    expect(page.locator("#timeline .timeline-row")).to_have_count(3)
    expect(page.locator("#error")).to_be_hidden()


def test_drawing_uses_sketch_model(page):
    page.get_by_role("radio", name="Sketch").check()
    drag_mouse(page, "#sketch-canvas", (0.3, 0.9), (0.4, 0.2), (0.6, 0.2), (0.7, 0.9))
    assert submit_search(page)[1]["model"] == "sketch"
    page.get_by_role("button", name="Undo").click()
    assert "text" in submit_search(page)[1]["detail"]


def test_keyboard_sets_box_searches_and_adds_result_to_query(page, frame_path):
    page.locator("#file").set_input_files(frame_path)
    expect(page.locator("#query-image")).to_have_js_property("naturalWidth", 640)
    for key in "ArrowDown", *["ArrowUp"] * 5, *["Shift+ArrowDown"] * 10, *["Tab"] * 3:
        page.keyboard.press(key)
    page.keyboard.type("black jacket")
    body, result = submit_search(page, lambda: page.keyboard.press("Enter"))
    assert body["boxes"][0] == pytest.approx([256, 32, 384, 288])
    first_card = page.locator("#results button").first
    for _ in range(40):
        if not first_card.evaluate("button => button == document.activeElement"):
            page.keyboard.press("Tab")
    body, _ = submit_search(page, lambda: page.keyboard.press("Enter"))
    assert body["like"] == [result["matches"][0]["id"]]
    expect(first_card).to_be_focused()
    assert submit_search(page, page.get_by_label("Remove this crop").click)[0]["like"] == []


def test_time_filter_uses_browser_zone_and_markup_is_escaped(page, service):
    page.get_by_label("Description").fill("red coat <script>alert(1)</script>")
    page.get_by_label(service.markup).check()
    page.get_by_label("From", exact=True).fill("2027-01-04T21:30")
    assert submit_search(page)[1]["coverage"]["crops"] == 2
    expect(page.locator("#results strong").first).to_have_text(f"1. {service.markup}")
    expect(page.locator("#results")).to_contain_text("21:35:00")
    page.get_by_label("From", exact=True).fill("2028-01-01T00:00")
    submit_search(page)
    expect(page.get_by_role("status")).to_contain_text("no crops for these cameras and times")


def test_loading_state_network_error_and_invalid_token(page):
    pending_routes = []
    page.route("**/search", lambda route: pending_routes.append(route))
    page.get_by_label("Description").fill("red coat")
    with page.expect_request("**/search"):
        page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Searching…")
    pending_routes[0].abort()
    expect(page.locator("#error")).to_contain_text("unreachable")
    page.get_by_role("button", name="Sign out").click()
    page.get_by_label("Read token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.locator("#sign-in-error")).to_have_text("That token is not valid.")


def test_black_hot_query_track_ids_and_untimed_count(browser, empty_service, crop_paths):
    tracks = [2**64 - 1, empty_service.markup, None]
    empty_service.site.gallery.add(
        crop_paths[:3], track=tracks, time=[datetime.now(UTC)] * 2 + [None]
    )
    with open_page(browser, empty_service) as page:
        page.locator("#file").set_input_files(crop_paths[0])
        page.get_by_label("Modality").select_option("black-hot")
        page.get_by_label("From", exact=True).fill("2001-01-01T00:00")
        assert submit_search(page)[0]["modality"] == "black-hot"
        expect(page.get_by_role("status")).to_contain_text("2 tracks by infrared")
        expect(page.get_by_role("status")).to_contain_text("excluded 1 crop with no time")
        for track in tracks[:2]:
            expect(page.locator("#results")).to_contain_text(f"Track {track}")


def test_page_works_under_path_prefix(browser, service, monkeypatch):
    def mount_under_prefix(site):
        return Starlette(routes=[Mount("/people", application(site))])

    monkeypatch.setattr("reid_sdk.service.server.application", mount_under_prefix)
    server = HttpServer(service.site, port=0)
    prefixed_service = SimpleNamespace(url=f"{server.url}/people", read_token=service.read_token)
    with ThreadPoolExecutor(1) as pool, ExitStack() as stack:
        pool.submit(server.run)
        stack.callback(server.stop)
        page = stack.enter_context(open_page(browser, prefixed_service))
        page.get_by_label("Description").fill("black jacket")
        submit_search(page)
        expect(page.locator("#results img").first).to_have_js_property("naturalWidth", 64)
