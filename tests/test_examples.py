import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

from reid_sdk.inference.manifest import SHIPPED_DIRECTORY


@pytest.fixture
def run_example(examples):
    return lambda name, *arguments: subprocess.check_output(
        [sys.executable, examples / name, *arguments], text=True
    )


def test_feed_tracker_stores_each_person_as_one_track(
    run_example, make_video, person_cutouts, detector, sqlite_gallery
):
    pytest.importorskip("trackers", exc_type=ImportError)
    video, _ = make_video([person_cutouts[0], person_cutouts[3]], pause=2, rate=5)
    assert run_example("feed_tracker.py", video, sqlite_gallery.name, detector) == "2 tracks\n"
    vest, hoodie = sqlite_gallery.search(text="yellow vest")
    assert hoodie.last_seen < vest.first_seen


def test_watch_list_alerts_only_on_query_person(
    run_example, examples, sqlite_gallery, dataset_directory
):
    sqlite_gallery.calibrate(dataset_directory, rate=0.1)
    alarms = run_example(
        "watch_list.py", sqlite_gallery.name, examples / "query.png", examples / "gallery"
    )
    tracks = {int(line.split()[3].rstrip(":")) for line in alarms.splitlines()}
    assert set() < tracks <= {0, 1, 2}


def test_curl_client_adds_searches_fetches_and_erases(serve, examples, tmp_path):
    with serve(tmp_path / "a.db") as service:
        environment = os.environ | {
            "URL": service.url,
            "READ": service.read,
            "WRITE": service.write,
        }
        command = ["sh", examples / "client.sh", examples / "query.png"]
        responses = subprocess.check_output(command, cwd=tmp_path, env=environment).splitlines()
    search_result, forget_result = map(json.loads, responses)
    assert (search_result["matches"][0]["camera"], forget_result) == ("door", {"crops": 1})
    assert Image.open(tmp_path / "crop.jpg").size == Image.open(examples / "query.png").size


@pytest.mark.parametrize("size", [(50, 100), (130, 300)])
def test_bare_runtime_gives_same_embeddings_as_sdk(run_example, gsc, examples, tmp_path, size):
    Image.open(examples / "query.png").resize(size).save(photo := tmp_path / "a.png")
    embeddings = json.loads(
        run_example("bare_runtime.py", SHIPPED_DIRECTORY / "gsc", photo, text := "a black jacket")
    )
    expected = gsc.embed(photo), gsc.embed_query(text=text), gsc.embed_query(photo, text)
    np.testing.assert_allclose(list(embeddings.values()), np.concatenate(expected), atol=1e-5)
