"""The commands `train`, `adapt`, `evaluate` and `generate`: their tables and their errors."""

import json
import re

import pytest


def test_evaluate_prints_settings_and_metrics_of_json_report(run_cli, dataset_directory):
    command = "evaluate", "--data", dataset_directory, "--no-text"
    results = json.loads(run_cli(*command, "--json").stdout)["results"]["infrared"]
    settings, metrics = (
        [re.split(r"\s{2,}", line) for line in table.splitlines()]
        for table in run_cli(*command).stdout.split("\n\n")
    )
    expected = {"direction": "infrared-visible", "queries": "48", "gallery": "96"}
    assert expected.items() <= dict(settings).items()
    names = ["Rank-1", "Rank-5", "Rank-10", "Rank-20", "mAP", "mINP"]
    assert metrics == [
        ["query", *names],
        ["infrared", *(f"{results[name]['mean']:.1f}" for name in names)],
    ]


@pytest.mark.parametrize(
    ("arguments", "expected"),
    [
        ("evaluate --data DATA --trial 2", "--trial must be from 1 to 1"),
        ("evaluate --data DATA --trial-file f.mat", "--trial-file must be omitted"),
        ("evaluate --data DATA --no-text --descriptions f.json", "omitted with --no-text"),
        ("adapt DATA --out out --minutes 0", "--minutes must be"),
        ("train --model detector", "--model must be gsc or sketch"),
        ("train --trial 2", "--trial requires --data"),
        ("generate --photos DATA --one-modality 3/2", "--one-modality must be from 0 to 1"),
        ("generate --one-modality 1/2", "requires --photos"),
    ],
)
def test_invalid_option_is_named_as_flag(
    run_cli, dataset_directory, tmp_path, monkeypatch, arguments, expected
):
    monkeypatch.chdir(tmp_path)
    words = [dataset_directory if word == "DATA" else word for word in arguments.split()]
    assert expected in run_cli(*words, status=2).stderr
    assert not list(tmp_path.iterdir())
