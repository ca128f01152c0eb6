import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from io import BytesIO

import numpy as np
import pytest
from PIL import Image, ImageOps
from prometheus_client.parser import text_string_to_metric_families


def read_metrics(service):
    families = text_string_to_metric_families(service.reader.get("/metrics").text)
    return {(family.name, family.type): family.samples for family in families}


def test_embed_equals_library(service, gsc, examples, encode_images):
    photo, boxes, text = examples / "query.png", [[0, 0, 40, 99.5]], "red coat"
    crop, images = Image.open(photo).crop((0, 0, 40, 100)), encode_images(photo)
    for body, expected in [
        ({"images": images * 2}, gsc.embed([photo, photo])),
        ({"images": images, "boxes": boxes}, gsc.embed_boxes(photo, boxes)),
        ({"images": images, "boxes": boxes, "text": text}, gsc.embed_query(crop, text)),
        ({"images": images, "text": text}, gsc.embed_query(photo, text)),
        ({"text": text}, gsc.embed_query(text=text)),
    ]:
        actual = service.reader.post("/embed", json=body).json()["vectors"]
        np.testing.assert_allclose(actual, expected, atol=1e-5)


@pytest.mark.parametrize(
    ("query", "model"), [("query.png", "gsc"), ("infrared.png", "gsc"), ("sketch.png", "sketch")]
)
def test_search_finds_person_and_is_audited(service, examples, encode_images, query, model):
    images = encode_images(examples / query)
    body = {"images": images, "text": "black jacket", "camera": ["gate", "yard"]}
    result = service.reader.post("/search", json=body).json()
    assert (result["model"], result["matches"][0]["track"]) == (model, 0)
    assert result["coverage"]["tracks"] == 24
    entry = service.read_audit_log()[-1]
    assert (entry["name"], entry["action"], entry["text"]) == ("reader", "search", "black jacket")
    assert entry["found"] == [match["id"] for match in result["matches"]]


@pytest.mark.parametrize(
    ("body", "query_type"),
    [
        ({"like": [1]}, "visible"),
        ({"like": [1], "text": "black jacket"}, "visible+text"),
        ({"like": [1, 2]}, "several visible"),
        ({"text": "black jacket"}, "text"),
    ],
)
def test_search_reports_query_type(service, body, query_type):
    assert service.reader.post("/search", json=body).json()["modality"] == query_type


def test_string_and_64_bit_track_ids_round_trip(empty_service, crop_paths, encode_images):
    tracks = ["a-7", "007", 7, 2**64 - 1, str(2**64), "7"]
    body = {"images": encode_images(*crop_paths[:6]), "track": tracks, "source": "boot 1"}
    assert empty_service.writer.post("/add", json=body).status_code == 200
    matches = empty_service.reader.post("/search", json={"like": [1]}).json()["matches"]
    assert sorted((match["track"] for match in matches), key=repr) == sorted(tracks[:5], key=repr)


def test_reused_track_id_without_source_starts_new_track(empty_service, crop_paths, encode_images):
    for path, time in (crop_paths[0], "08:00:00"), (crop_paths[5], "08:09:00"):
        body = {"images": encode_images(path), "track": 1, "time": f"2027-01-05T{time}Z"}
        empty_service.writer.post("/add", json=body)
    response = empty_service.writer.post("/forget", json={"ids": [1], "tracks": True})
    assert (response.json(), len(empty_service.site.gallery)) == ({"crops": 1}, 1)


def test_time_filter_reports_untimed_crops(empty_service, crop_paths):
    empty_service.site.gallery.add(crop_paths[:3], time=[None, None, datetime.now(UTC)])
    for since, expected in (None, (3, 0)), ("2001-01-01T00:00Z", (1, 2)):
        result = empty_service.reader.post("/search", json={"like": [1], "since": since}).json()
        assert (len(result["matches"]), result["untimed_count"]) == expected


def test_black_hot_image_is_treated_as_its_inverse(empty_service, examples, encode_images):
    white_hot = Image.open(examples / "infrared.png").convert("L")
    white_hot_body = {"images": encode_images(white_hot), "modality": "infrared"}
    black_hot_body = {"images": encode_images(ImageOps.invert(white_hot)), "modality": "black-hot"}
    for body in white_hot_body, black_hot_body:
        empty_service.writer.post("/add", json=body)
    assert empty_service.site.gallery.jpeg(1) == empty_service.site.gallery.jpeg(2)
    for path in "/embed", "/search":
        expected = empty_service.reader.post(path, json=white_hot_body).json()
        assert empty_service.reader.post(path, json=black_hot_body).json() == expected


def test_every_gallery_read_is_audited(service, examples, encode_images):
    body = {"images": encode_images(examples / "query.png"), "boxes": [[3, 5, 61, 121]]}
    service.reader.post("/search", json=body)
    service.reader.get("/crops/7")
    service.reader.get("/cameras")
    service.writer.post("/forget", json={"ids": [7], "dry_run": True})
    search, crop, cameras, dry_run = service.read_audit_log()[-4:]
    assert search["boxes"] == body["boxes"]
    assert (crop["name"], crop["action"], crop["id"]) == ("reader", "crop", 7)
    assert cameras["action"] == "cameras"
    assert (dry_run["action"], dry_run["ids"]) == ("forget_dry_run", [7])


def test_nothing_is_read_or_erased_if_audit_log_fails(empty_service, crop_paths):
    (id,) = empty_service.site.gallery.add(crop_paths[0])
    empty_service.site.audit.file.mkdir()
    responses = [
        empty_service.reader.get(f"/crops/{id}"),
        empty_service.reader.post("/search", json={"like": [id]}),
        empty_service.writer.post("/forget", json={"ids": [id]}),
    ]
    assert [response.status_code for response in responses] == [503] * 3
    assert len(empty_service.site.gallery) == 1


def test_audit_entry_after_truncated_line_is_parseable(empty_service):
    file = empty_service.site.audit.file
    file.write_text('{"time": "2027-01')
    empty_service.reader.get("/cameras")
    assert file.read_text().splitlines()[1].startswith('{"time"')


def test_add_is_idempotent_even_after_forget(empty_service, crop_paths, encode_images):
    reader, writer = empty_service.reader, empty_service.writer
    body = {"images": encode_images(*crop_paths[:2]), "camera": empty_service.markup, "track": 5}
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(lambda _: writer.post("/add", json=body).json(), range(4)))
    ids = results[0]["ids"]
    assert (len(set(ids)), results) == (2, [{"ids": ids}] * 4)
    jpeg = reader.get(f"/crops/{ids[0]}").content
    assert Image.open(BytesIO(jpeg)).size == Image.open(crop_paths[0]).size

    assert writer.post("/forget", json={"ids": ids[:1], "tracks": True}).json() == {"crops": 2}
    entry = empty_service.read_audit_log()[-1]
    assert (entry["name"], entry["action"], entry["ids"]) == ("writer", "forget", ids[:1])
    assert writer.post("/add", json=body).json() == {"ids": ids}
    assert reader.get(f"/crops/{ids[0]}").status_code == 404
    new_ids = writer.post("/add", json=body | {"key": "again"}).json()["ids"]
    assert writer.post("/forget", json={"ids": new_ids}).json() == {"crops": 2}


def test_last_add_metric_has_stored_and_new_cameras(service, crop_paths, encode_images):
    body = {"images": encode_images(crop_paths[0]), "camera": service.markup + "2"}
    service.writer.post("/forget", json=service.writer.post("/add", json=body).json())
    samples = read_metrics(service)["reid_last_add_timestamp_seconds", "gauge"]
    assert {"gate", body["camera"]} <= {sample.labels["camera"] for sample in samples}


def test_embedding_totals_are_counters_under_both_names(empty_service, crop_paths, encode_images):
    def read_values(name):
        metrics = read_metrics(empty_service)
        return [metrics[name, type][0].value for type in ("counter", "unknown")]

    initial_count, _ = read_values("reid_embedded_crops")
    empty_service.reader.post("/embed", json={"images": encode_images(*crop_paths[:3])})
    assert read_values("reid_embedded_crops") == [initial_count + 3] * 2
    assert read_values("reid_embedded_batches") == [empty_service.site.model.batch_count] * 2


def test_path_in_images_is_never_opened(service, examples, encode_images):
    path = str(examples / "query.png")
    for image in path, *encode_images(path.encode()):
        assert service.reader.post("/embed", json={"images": [image]}).status_code in (400, 422)


@pytest.mark.parametrize("scope", ["read", "write"])
def test_schemathesis_finds_no_server_error(empty_service, tmp_path, scope):
    token = getattr(empty_service, f"{scope}_token")
    paths = "^/(add|forget)" if scope == "write" else "^/(?!add|forget)"
    command = [sys.executable, "-m", "schemathesis.cli", "run", f"{empty_service.url}/openapi.json"]
    command += ["--checks", "not_a_server_error", "--seed", "0", "--max-examples", "25"]
    command += ["--phases", "fuzzing", "--include-path-regex", paths]
    command += ["--header", f"Authorization: Bearer {token}"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert (result.returncode, "generated" in result.stdout) == (0, True), result.stdout
