"""Commands from their arguments to their output."""

import json
import shutil
import time
from datetime import UTC, datetime
from hashlib import sha256
from itertools import count

import pytest
from PIL import Image

from reid_sdk import Gallery

QUERY_PERSON = "person00"  # the person in the example queries


@pytest.fixture(autouse=True)
def _enter_examples_copy(examples, tmp_path, monkeypatch):
    shutil.copytree(examples, tmp_path, dirs_exist_ok=True, ignore=shutil.ignore_patterns(".*"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def tokyo_time_zone():
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TZ", "Asia/Tokyo")
        time.tzset()
        yield
    time.tzset()


@pytest.mark.parametrize(
    ("query", "model", "modality"),
    [
        (["query.png"], "gsc", "visible"),
        (["query.png", "--text", "a man in a black jacket"], "gsc", "visible"),
        (["infrared.png"], "gsc", "infrared"),
        (["query.png", "infrared.png"], "gsc", "infrared+visible"),
        (["sketch.png", "--text", "a man in a black jacket"], "sketch", "sketch"),
        (["--text", "a man in a black jacket and blue jeans"], "gsc", "text"),
    ],
)
def test_match_finds_person_and_reports_model_and_modality(run_cli, query, model, modality):
    result = run_cli("match", *query, "gallery", "--json", "--top", 3, "--device", "cpu")
    report = json.loads(result.stdout)
    assert (report["model"], report["device"], report["modality"]) == (model, "cpu", modality)
    assert [match["rank"] for match in report["matches"]] == [1, 2, 3]
    assert QUERY_PERSON in report["matches"][0]["path"]
    assert f"Model {model} runs on cpu" in result.stderr


def test_box_gives_same_matches_as_its_crop(run_cli, tmp_path):
    crop, frame = Image.open(tmp_path / "query.png"), Image.new("RGB", (640, 480), "olive")
    frame.paste(crop, (200, 100))
    frame.save(tmp_path / "frame.png")
    box = f"200,100,{200 + crop.width},{100 + crop.height}"
    result = run_cli("match", "frame.png", "gallery", "--box", box, "--sheet", "sheet.png")
    assert result.stdout == run_cli("match", "query.png", "gallery").stdout
    assert result.stdout.split()[:4] == ["rank", "score", "modality", "path"]
    assert Image.open(tmp_path / "sheet.png").width > 11 * 128


def test_gallery_file_from_match_to_forget(
    run_cli, gsc, dataset_directory, tmp_path, tokyo_time_zone
):
    with Gallery.open(tmp_path / "site.db", gsc) as gallery:
        for track, camera in enumerate(("gate", "yard")):
            crops = sorted(tmp_path.glob(f"gallery/person0{track}-*"))
            gallery.add(crops, camera=camera, track=track, time=datetime(2027, 1, 4, tzinfo=UTC))
    result = run_cli("match", "query.png", "site.db", "--since", "2027-01-04T09:00+09:00")
    top_match = dict(zip(*map(str.split, result.stdout.splitlines()[:2]), strict=True))
    assert (top_match["camera"], top_match["first"]) == ("gate", "2027-01-04T09:00:00+09:00")
    assert "6 crops in 2 tracks" in result.stderr
    assert (
        "zone" in run_cli("match", "query.png", "site.db", "--until", "2027-01-05", status=2).stderr
    )

    run_cli("gallery", "calibrate", "site.db", "--labelled", dataset_directory, "--rate", 0.1)
    result = run_cli(
        "match", "query.png", "site.db", "--camera", "yard", "--json", "--sheet", "s.png"
    )
    assert "No one passes" in result.stderr
    assert json.loads(result.stdout)["matches"][0]["time"] == "2027-01-04T00:00:00Z"

    assert "all 6 crops" in run_cli("gallery", "sync", "site.db", "--model", "sketch").stderr
    run_cli("gallery", "backup", "site.db", "copy.db")
    forget_command = "gallery", "forget", "site.db", top_match["id"], "--tracks"
    assert run_cli(*forget_command, "--dry-run").stdout == "Would erase 3 crops.\n"
    assert run_cli(*forget_command).stdout == "Erased 3 crops.\n"
    cameras = json.loads(run_cli("gallery", "info", "site.db", "--json").stdout)
    assert [camera["camera"] for camera in cameras] == ["yard"]
    assert "gate" in run_cli("gallery", "info", "copy.db").stdout


def test_unreadable_gallery_file_is_named_skipped_and_counted(run_cli, tmp_path):
    (tmp_path / "gallery/empty\x1b[31m.jpg").touch()
    stderr = run_cli("match", "query.png", "gallery").stderr
    assert "empty\\x1b[31m.jpg: not a JPEG" in stderr
    assert "skipped 1." in stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("match gone.png gallery", "gone.png: No such file"),
        ("match query.png nowhere", "nowhere"),
        ("match gallery", "text"),
        ("match query.png gallery --box 1,2,3", "x1, y1, x2, y2"),
        ("match query.png gallery --sheet query.png", "--sheet"),
        ("match sketch.png gallery --model gsc", "sketch"),
        ("match query.png gallery --model other", "other"),
        ("evaluate --data gallery", "layout"),
    ],
)
def test_invalid_input_exits_with_2_and_names_cause(run_cli, arguments, cause):
    result = run_cli(*arguments.split(), status=2)
    assert cause in result.stderr
    assert not result.stdout


def test_generate_train_evaluate(run_cli, tmp_path):
    run_cli("generate", "--out", "people", "--people", 8)
    (tmp_path / "short.toml").write_text(
        'extends = "edge"\nschedule.length = 2\nbatches.people = 4'
    )
    options = "--model sketch --recipe short.toml --data people --init sketch --no-text"
    result = run_cli("train", *options.split())
    assert result.stdout.strip() == "runs/sketch"
    evaluate_command = "evaluate", "--model", "runs/sketch", "--data", "people"
    report = json.loads(run_cli(*evaluate_command, "--json", "--plot", "cmc.png").stdout)
    assert report["settings"]["direction"] == "sketch-visible"
    assert (report["trials"][0]["queries"], report["trials"][0]["gallery"]) == (16, 48)
    assert (
        f"{report['results']['sketch']['mAP']['mean']:.1f}"
        in run_cli(*evaluate_command).stdout.split()
    )
    assert Image.open(tmp_path / "cmc.png").size == (900, 600)


def test_doctor_exits_with_1_only_for_failed_check(run_cli):
    assert "FAULT" not in run_cli("doctor").stdout
    assert "FAULT missing on cpu" in run_cli("doctor", "--model", "missing", status=1).stdout


def test_bench_reports_latency_and_throughput_for_each_box_count(run_cli, monkeypatch):
    clock = count(step=0.25)  # every frame takes 250 ms
    monkeypatch.setattr("reid_sdk.timing.perf_counter", lambda: next(clock))
    timings = json.loads(run_cli("bench", "--seconds", 0, "--json").stdout)["timings"]
    actual = [(row["boxes"], row["median_ms"], row["crops_a_second"]) for row in timings]
    assert actual == [(1, 250, 4), (8, 250, 32), (32, 250, 128)]


def test_video_from_preview_to_saved_case(run_cli, make_video, person_cutouts, gsc, tmp_path):
    video, tracks = make_video(person_cutouts)
    run_cli("index", video, "site.db", "--tracks", tracks, "--preview", "boxes.png")
    assert (255, 255, 0) in {
        colour for _, colour in Image.open(tmp_path / "boxes.png").getcolors(10**6)
    }
    assert not (tmp_path / "site.db").exists()
    assert "in 4 tracks" in run_cli("index", video, "site.db", "--tracks", tracks).stdout

    match_command = "match", "site.db", "--text", "yellow vest", "--top", 2, "--save", "case"
    assert f"{video}  0:00:1" in run_cli(*match_command).stdout.splitlines()[1]
    case = json.loads((tmp_path / "case/case.json").read_text())
    top_match = case["matches"][0]
    assert (top_match["path"], top_match["offset"] // 4, case["query"]["text"]) == (
        str(video),
        3,
        "yellow vest",
    )
    assert (
        top_match["sha256"]
        == sha256((tmp_path / "case" / top_match["file"]).read_bytes()).hexdigest()
    )
    assert case["model"]["space"] == gsc.manifest.space
    assert "case" in run_cli(*match_command, status=2).stderr
