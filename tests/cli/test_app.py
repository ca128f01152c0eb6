"""Behaviour that all commands share, and `token`."""

import subprocess
import sys
from importlib.metadata import version

import pytest
import typer.main

from reid_cli.app import app
from reid_cli.console import print_table
from reid_cli.options import map_parameters_to_flags, replace_parameter_names


@pytest.fixture(autouse=True)
def _enter_temporary_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_module_entry_point_prints_version():
    output = subprocess.check_output([sys.executable, "-m", "reid_cli", "--version"], text=True)
    assert output == f"reid-sdk {version('reid-sdk')}\n"


def test_missing_module_names_its_extra():
    program = "import sys; sys.modules['torch'] = None; from reid_cli.app import main; main()"
    result = subprocess.run([sys.executable, "-c", program, "export"], capture_output=True)
    assert (result.returncode, b"[train]" in result.stderr) == (2, True)


@pytest.mark.parametrize(
    ("command", "message", "expected"),
    [
        ("evaluate", "`trial_file` or `trial=3`", "--trial-file or --trial 3"),
        ("evaluate", "Pass `text=False`.", "Pass --no-text."),
        ("token", "`revoke=True` in `location` for `name`", "--revoke in GALLERY for NAME"),
        ("match", "`boxes`, but not `like` or `a b`", "--box, but not `like` or `a b`"),
    ],
)
def test_parameter_names_become_flags_of_running_command(command, message, expected):
    flags = map_parameters_to_flags(typer.main.get_command(app).commands[command])
    assert replace_parameter_names(message, flags) == expected


def test_sdk_error_names_flag(run_cli):
    assert "Error: --keep-days must" in run_cli("serve", "a.db", "--keep-days", 0, status=2).stderr


@pytest.mark.parametrize("password", ["hunter2", "p@ss:/hunter2", "a hunter2", "%zzhunter2"])
@pytest.mark.parametrize(
    "arguments",
    [
        "match URL .",
        "index URL site.db",
        "gallery info URL",
        "gallery info site.db URL",
        "gallery backup URL URL",
        "serve site.db --model URL",
        "URL",
    ],
)
def test_url_password_is_never_printed(run_cli, tmp_path, arguments, password):
    url = f"postgresql://ann:{password}@/site?host={tmp_path}&password=hunter2"
    result = run_cli(*(url if word == "URL" else word for word in arguments.split()), status=2)
    assert "hunter2" not in result.stdout + result.stderr


def test_table_aligns_numbers_omits_empty_columns_and_escapes(capsys):
    print_table([("name", "crops", "path"), ("a\n", "1,200", None), ("gate 2", 7, None)])
    assert capsys.readouterr().out == "name    crops\na\\n     1,200\ngate 2      7\n"


def test_token_is_issued_listed_and_revoked(run_cli):
    for name in "desk", "gate":
        run_cli("token", "a.db", name, "--scope", "read")
    run_cli("token", "a.db", "desk", "--revoke")
    assert run_cli("token", "a.db").stdout.split() == ["name", "scope", "gate", "read"]
    assert "NAME" in run_cli("token", "a.db", "desk", "--revoke", status=2).stderr
    assert "--scope" in run_cli("token", "a.db", "desk", status=2).stderr
