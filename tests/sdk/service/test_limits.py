import socket
import sys
from concurrent.futures import ThreadPoolExecutor
from io import BytesIO
from pathlib import Path
from threading import Event

import httpx
import numpy as np
import pytest
from PIL import Image

from reid_sdk.service import middleware
from reid_sdk.service.pixel_budget import PixelBudget


def assert_rejected(response, status, cause):
    assert (response.status_code, cause in response.json()["detail"]) == (status, True), (
        response.text
    )


def test_request_past_limit_is_rejected_with_its_limit(service, examples, encode_images):
    for body, status, cause in [
        ({"images": encode_images(Image.new("L", (6000, 5000)))}, 422, "25,000,000 pixels"),
        ({"images": encode_images(Image.new("LA", (3000, 3000)))}, 422, "got 27,000,000"),
        ({"images": encode_images(Image.new("L", (1, 16_385)))}, 422, "16,384 pixels on a side"),
        ({"images": encode_images(examples / "query.png") * 17}, 422, "at most 16"),
        ({"boxes": [[0, 0, 9, 9]] * 17}, 422, "at most 16"),
        ({"images": encode_images(Image.new("RGB", (640, 360), "olive"))}, 400, "whole frame"),
        ({"text": "red " * 200}, 400, "96 tokens"),
    ]:
        assert_rejected(service.reader.post("/search", json=body), status, cause)


def test_oversized_body_gives_413_with_or_without_content_length(service):
    for content in bytes(17 << 20), (bytes(1 << 20) for _ in range(17)):
        assert_rejected(service.reader.post("/search", content=content), 413, "16 MB")


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"images": [], "track": [-1] * 1_000_000}, "20,000 JSON values"),
        ({"images": [[]] * 1_000_000}, "20,000 JSON values"),
        (dict.fromkeys(range(100_000)), "20,000 JSON values"),
        ({"images": [], "track": [1] * 257}, "at most 256"),
        ({"images": [], "time": ["2027-01-05T08:00Z"] * 257}, "at most 256"),
    ],
    ids=["long list", "many lists", "many keys", "tracks", "times"],
)
def test_json_with_too_many_values_is_rejected(service, body, cause):
    assert_rejected(service.writer.post("/add", json=body), 422, cause)


def test_deeply_nested_json_is_rejected(service):
    headers = {"Content-Type": "application/json"}
    content = '{"images": ' + "[" * 19_000 + "]" * 19_000 + "}"
    assert service.writer.post("/add", content=content, headers=headers).status_code in (400, 422)


def test_longest_id_list_is_accepted(service):
    body = {"ids": list(range(1, 10_001)), "dry_run": True}
    assert service.writer.post("/forget", json=body).json() == {"crops": 36}


def test_slow_body_gives_408(service, monkeypatch):
    monkeypatch.setattr(middleware, "BODY_TIMEOUT_SECONDS", 0.05)
    request = f"POST /embed HTTP/1.1\r\nHost: a\r\nAuthorization: Bearer {service.read_token}\r\n"
    with socket.create_connection(service.address, 30) as connection:
        connection.sendall(f"{request}Content-Length: 2\r\n\r\n{{".encode())
        assert connection.recv(12) == b"HTTP/1.1 408"


def test_buffered_bytes_are_limited_and_released(service, monkeypatch):
    monkeypatch.setattr(middleware, "MAX_BUFFERED_BYTES", 30)
    texts = "red coat and black trousers", "red coat", "red coat", "red coat"
    responses = [service.reader.post("/embed", json={"text": text}) for text in texts]
    assert [response.status_code for response in responses] == [429, 200, 200, 200]


def test_pixel_budget_serializes_large_images_but_not_crops(crop_paths):
    Image.new("L", (4000, 4000)).save(stream := BytesIO(), "PNG")
    budget, reserved = PixelBudget(), Event()

    def reserve_large_image():
        with budget.reserve_pixels([stream.getvalue()]):
            reserved.set()

    with ThreadPoolExecutor(1) as pool, budget.reserve_pixels([stream.getvalue()]):
        pool.submit(reserve_large_image)
        assert not reserved.wait(0.2)
        with budget.reserve_pixels([crop_paths[0].read_bytes()]):
            assert not reserved.is_set()
    assert reserved.is_set()


def test_large_boxes_are_embedded_in_order(service, gsc, examples, encode_images):
    frame = Image.open(examples / "query.png").resize((1200, 2400), Image.Resampling.NEAREST)
    boxes = [[0, 0, 1200, 2400], [0, 0, 1200, 1200], [0, 600, 1200, 2400], [9, 9, 900, 2000]]
    response = service.reader.post("/embed", json={"images": encode_images(frame), "boxes": boxes})
    np.testing.assert_allclose(response.json()["vectors"], gsc.embed_boxes(frame, boxes), atol=1e-5)


@pytest.mark.skipif(sys.platform != "linux", reason="it reads the peak memory from /proc")
def test_largest_requests_add_at_most_300_mb(serve, encode_images, tmp_path):
    def read_memory_mb(field):
        status = Path(f"/proc/{service.process.pid}/status").read_text()
        return int(status.partition(f"{field}:")[2].split()[0]) / 1000

    frame, box = encode_images(Image.new("RGB", (5000, 5000), "teal")), [1, 1, 4999, 4999]
    deep_frame = encode_images(Image.new("I;16", (3840, 2160), 8000))
    with serve(tmp_path / "a.db", "--sketch-model", "", "--device", "cpu") as service:
        for path, token, body in [
            ("/embed", service.read, {"images": frame, "boxes": [box] * 32}),
            ("/embed", service.read, {"images": deep_frame, "boxes": [box] * 4}),
            ("/add", service.write, {"images": frame, "boxes": [box] * 4}),
            ("/search", service.read, {"images": frame, "boxes": [box]}),
        ]:
            Path(f"/proc/{service.process.pid}/clear_refs").write_text("5")  # resets the peak
            initial_mb, headers = read_memory_mb("VmRSS"), {"Authorization": f"Bearer {token}"}
            response = httpx.post(
                service.url + path, json=body, headers=headers, timeout=120, trust_env=False
            )
            assert response.status_code == 200, response.text
            assert read_memory_mb("VmHWM") - initial_mb < 300, path
