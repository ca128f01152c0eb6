"""The commands and the program of docs/tutorial.md give the results that it states."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

TUTORIAL = (Path(__file__).parents[2] / "docs/tutorial.md").read_text("utf-8")


@pytest.fixture(autouse=True)
def _copy_examples(examples, tmp_path, monkeypatch):
    shutil.copytree(examples, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)


def extract_code(language):
    return "".join(re.findall(f"```{language}\n(.*?)```", TUTORIAL, re.DOTALL))


def test_commands_find_track_3(run_cli):
    commands = [shlex.split(line)[1:] for line in extract_code("sh").splitlines()]
    _, indexed, *searches, info = (run_cli(*command).stdout for command in commands)
    assert "in 4 tracks" in indexed
    assert len(searches) == 2
    for output in searches:
        header, best, *_ = map(str.split, output.splitlines())
        assert best[header.index("track")] == "3"
        assert set(re.findall(r"`(\w+)`(?=,| \|)", TUTORIAL)) <= set(header)
    assert info.splitlines()[1].startswith("gate")
    assert {path.name for path in Path().glob("*.png")} == {"boxes.png", "matches.png"}


def test_program_finds_track_3(capsys):
    exec(extract_code("python"), {})
    assert capsys.readouterr().out.startswith("gate 3 2027-01-05 08:00:1")
