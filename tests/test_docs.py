"""The manual's snippets run as written, and its links resolve."""

import json
import re
import shlex
import shutil
from base64 import b64encode
from pathlib import Path

import pytest
from starlette.testclient import TestClient
from typer.testing import CliRunner

from reid_cli.app import app
from reid_sdk.service.app import application
from reid_sdk.service.site import Site

DOCS = Path(__file__).parents[1] / "docs"


@pytest.fixture(autouse=True)
def _enter_directory_with_examples(examples, tmp_path, monkeypatch):
    shutil.copytree(examples, tmp_path / "examples", ignore=shutil.ignore_patterns(".*"))
    monkeypatch.chdir(tmp_path)


def read_snippets(page, language):
    return "".join(re.findall(f"```{language}\n(.*?)```", (DOCS / page).read_text("utf-8"), re.S))


def test_api_page_runs(capsys):
    exec(read_snippets("api.md", "python"), namespace := {})
    assert "person00" in capsys.readouterr().out.splitlines()[0]
    black_jacket, red_dress = namespace["scores"][0]
    assert black_jacket > red_dress


def test_galleries_page_runs():
    exec(read_snippets("galleries.md", "python"), namespace := {})
    assert namespace["best"].track == 0


def test_video_page_runs():
    exec(read_snippets("video.md", "python"), namespace := {})
    assert (namespace["best"].camera, namespace["best"].track) == ("gate", 17)


def test_readme_runs(capsys):
    exec(read_snippets("../README.md", "python"), {})
    assert "person00" in capsys.readouterr().out.splitlines()[0]


def run_shell_snippets(page):
    """Run each `reid-sdk` line, and return its stdout."""
    outputs = []
    for line in read_snippets(page, "sh").splitlines():
        result = CliRunner().invoke(app, shlex.split(line)[1:], catch_exceptions=False)
        assert result.exit_code == 0, result.output
        outputs.append(result.stdout)
    return outputs


def test_commands_page_runs():
    photo, infrared, sketch, text, _, _, doctor, bench = run_shell_snippets("commands.md")
    for table in photo, infrared, text:
        assert "person00" in table.splitlines()[1]
    assert "person00" in json.loads(sketch)["matches"][0]["path"]
    assert Path("matches.png").read_bytes().startswith(b"\x89PNG")
    assert len(list(Path("people").glob("visible/*/*"))) == 20 * 6
    assert len(list(Path("s-market/sketch").iterdir())) == 15
    assert "gsc on cpu" in doctor
    assert [line.split()[0] for line in bench.splitlines()] == ["boxes", "1", "8", "32"]


def test_service_page_runs():
    token, table = run_shell_snippets("service.md")
    assert re.fullmatch("[0-9a-f]{48}\n", token)
    assert table.split() == ["name", "scope", "gate-box", "write"]


def get_json_shape(value):
    """Keep keys and exact values, but reduce a float to its type and an array to its first item."""
    if isinstance(value, dict):
        return {key: get_json_shape(item) for key, item in value.items()}
    if isinstance(value, list):
        return [get_json_shape(value[0])]
    return float if isinstance(value, float) else value


def test_service_page_requests_give_its_responses():
    page = (DOCS / "service.md").read_text("utf-8")
    exchanges = re.findall(r"```http\n(\w+) (\S+)\n(.*?)```\s+```(\w+)\n(.*?)```", page, re.S)
    image = b64encode(Path("examples/query.png").read_bytes()).decode()
    with Site("site.db", sketch_model=None, device="cpu") as site:
        client = TestClient(application(site), headers={"Content-Type": "application/json"})
        tokens = {scope: site.tokens.issue_token(scope, scope) for scope in ("read", "write")}
        assert len(exchanges) == len(client.get("/openapi.json").json()["paths"])
        for method, path, body, language, expected in exchanges:
            token = tokens["write" if path in ("/add", "/forget") else "read"]
            client.headers["Authorization"] = f"Bearer {token}"
            response = client.request(method, path, content=body.replace("<base64>", image))
            if language == "json":
                assert get_json_shape(response.json()) == get_json_shape(json.loads(expected))
            else:
                assert (
                    expected in f"Content-Type: {response.headers['content-type']}\n{response.text}"
                )


def test_deployment_page_runs():
    exec(read_snippets("deployment.md", "python"), namespace := {})
    with TestClient(namespace["app"]) as client:
        assert client.get("/reid/health").json() == {"status": "ok"}


@pytest.mark.parametrize(
    "page",
    [*sorted(DOCS.parent.glob("*.md")), *sorted(DOCS.glob("*.md"))],
    ids=lambda page: page.name,
)
def test_links_resolve(page):
    for name, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8").lower(), re.M)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).replace(" ", "-") for heading in headings
            ]
