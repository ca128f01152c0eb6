import json
from base64 import b64encode
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from io import BytesIO
from threading import Thread
from types import SimpleNamespace

import httpx
import pytest
from PIL import Image

from reid_sdk import Gallery
from reid_sdk.service.server import HttpServer
from reid_sdk.service.site import Site

START_TIME = datetime(2027, 1, 4, 12, tzinfo=UTC)
MARKUP = "<img src=x onerror=alert(1)>\"'"


@contextmanager
def run_service(location, **options):
    """Serve `location` on a loopback port, from a thread of this process."""
    with Site(location, device="cpu", **options) as site, ExitStack() as stack:
        server = HttpServer(site, port=0)
        (thread := Thread(target=server.run)).start()
        stack.callback(thread.join)
        stack.callback(server.stop)

        def create_client(token):
            headers = {"Authorization": f"Bearer {token}"} if token else {}
            client = httpx.Client(base_url=server.url, headers=headers, timeout=60, trust_env=False)
            return stack.enter_context(client)

        read_token = site.tokens.issue_token("reader", "read")
        write_token = site.tokens.issue_token("writer", "write")
        yield SimpleNamespace(
            site=site,
            url=server.url,
            address=("127.0.0.1", httpx.URL(server.url).port),
            read_token=read_token,
            write_token=write_token,
            reader=create_client(read_token),
            writer=create_client(write_token),
            create_client=create_client,
            read_audit_log=lambda: list(map(json.loads, site.audit.file.read_text().splitlines())),
            markup=MARKUP,
        )


@pytest.fixture(scope="module")
def service(gsc, examples, tmp_path_factory):
    """A service with the 12 example people, each in 3 cameras, one crop a minute."""
    file = tmp_path_factory.mktemp("service") / "site.db"
    with Gallery.open(file, gsc) as gallery:
        for index, crop in enumerate(sorted(examples.glob("gallery/*.jpg"))):
            camera = ("gate", "yard", MARKUP)[index % 3]
            crop_time = START_TIME + timedelta(minutes=index)
            gallery.add(crop, camera=camera, track=index // 3, time=crop_time)
    with run_service(file) as running_service:
        yield running_service


@pytest.fixture
def empty_service(tmp_path):
    with run_service(tmp_path / "empty.db", sketch_model=None) as running_service:
        yield running_service


@pytest.fixture(scope="session")
def encode_images():
    """Encodes paths, bytes and Pillow images in base64."""

    def read_bytes(source):
        if isinstance(source, Image.Image):
            source.save(stream := BytesIO(), "PNG", compress_level=1)
            return stream.getvalue()
        return source if isinstance(source, bytes) else source.read_bytes()

    return lambda *sources: [b64encode(read_bytes(source)).decode() for source in sources]


@pytest.fixture(scope="session")
def crop_paths(examples):
    """One crop of each example person."""
    return sorted(examples.glob("gallery/*-0.jpg"))
