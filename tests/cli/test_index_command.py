import pytest


@pytest.fixture(scope="module")
def sample_video(make_video, person_cutouts):
    return make_video(person_cutouts[:1], "gate_20270104_1300.mp4")


def test_failed_run_deletes_only_a_gallery_that_it_created(
    run_cli, sample_video, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    video, tracks = sample_video
    assert "export --model detector" in run_cli("index", video, "site.db", status=2).stderr
    assert list(tmp_path.iterdir()) == []
    run_cli("index", video, "site.db", "--tracks", tracks)
    run_cli("index", video, "site.db", "--tracks", "missing.txt", status=2)
    assert "in 1 tracks" in run_cli("index", video, "site.db", "--tracks", tracks).stdout


def test_run_that_skips_every_file_fails(run_cli, tmp_path):
    (directory := tmp_path / "crops").mkdir()
    (directory / "truncated.jpg").write_bytes(b"\xff\xd8")
    assert "1 skipped" in run_cli("index", directory, tmp_path / "site.db", status=2).stderr
    assert list(tmp_path.iterdir()) == [directory]


def test_start_time_comes_from_the_file_name(run_cli, sample_video, tmp_path):
    video, tracks = sample_video
    gallery = tmp_path / "site.db"
    command = "index", video, gallery, "--tracks", tracks, "--start-pattern", "%Y%m%d_%H%M"
    assert "--timezone" in run_cli(*command, status=2).stderr
    run_cli(*command, "--timezone", "Europe/Berlin")
    interval = "--since", "2027-01-04T12:00Z", "--until", "2027-01-04T12:01Z"
    assert video.name in run_cli("match", gallery, "--text", "red hoodie", *interval).stdout
