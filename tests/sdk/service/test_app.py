"""The application inside another ASGI server or application."""

import pytest
from starlette.applications import Starlette
from starlette.routing import Mount
from starlette.testclient import TestClient

from reid_sdk.service.app import application


@pytest.mark.parametrize("deployment", ["root_path", "mount"])
def test_lifespan_routes_and_page_work_under_prefix(service, deployment):
    app = application(service.site)
    if deployment == "mount":
        client = TestClient(Starlette(routes=[Mount("/a/reid", app)]))
    else:
        client = TestClient(app, root_path="/a/reid")
    with client:
        for path in "/", "/health", "/openapi.json", "/static/page.js":
            assert client.get(f"/a/reid{path}").status_code == 200, path
        assert client.get("/a/reid").url.path == "/a/reid/"
        assert client.get("/a/reid/cameras").status_code == 401
        assert client.get("/a/reid/cameras", headers=service.reader.headers).status_code == 200


def test_unexpected_exception_gives_500_without_its_message(service, monkeypatch):
    def raise_error():
        raise RuntimeError("secret")

    client = TestClient(
        application(service.site), headers=service.reader.headers, raise_server_exceptions=False
    )
    monkeypatch.setattr(service.site.gallery, "cameras", raise_error)
    response = client.get("/cameras")
    assert (response.status_code, "secret" in response.json()["detail"]) == (500, False)
    assert 'reid_requests_total{route="/cameras",status="500"} 1.0' in client.get("/metrics").text


def test_wrong_method_gives_405_and_unknown_path_404(service):
    assert [service.reader.get(path).status_code for path in ("/search", "/other")] == [405, 404]
