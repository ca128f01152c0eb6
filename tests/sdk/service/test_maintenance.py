import sqlite3
from contextlib import closing
from threading import Event

import pytest
from starlette.testclient import TestClient

from reid_sdk.errors import ReidError, StoreError
from reid_sdk.service import maintenance
from reid_sdk.service.app import application
from reid_sdk.service.maintenance import MaintenanceWorker
from reid_sdk.service.site import Site


@pytest.mark.parametrize("error", [ReidError("disk"), KeyError("bug"), MemoryError()])
def test_worker_survives_exception_and_is_unhealthy_until_success(wait_until, error):
    recovered = Event()

    def run_task():
        if not recovered.is_set():
            raise error

    worker = MaintenanceWorker("test", run_task, interval_seconds=0.05)
    worker.start()
    try:
        wait_until(lambda: not worker.is_healthy)
        recovered.set()
        wait_until(lambda: worker.is_healthy)
    finally:
        worker.stop()
    assert not worker.is_healthy


def test_stalled_task_is_unhealthy_until_it_reports_progress(wait_until, monkeypatch):
    resumed = Event()

    def run_task():
        resumed.wait()
        while True:  # only `stop` ends this
            worker.report_progress()
            Event().wait(0.01)

    monkeypatch.setattr(maintenance, "monotonic", lambda: 0)
    worker = MaintenanceWorker("test", run_task)
    worker.start()
    try:
        assert worker.is_healthy
        monkeypatch.setattr(maintenance, "monotonic", lambda: maintenance.STALL_TIMEOUT_SECONDS + 1)
        worker.report_progress()  # a request's thread says nothing about the task
        assert not worker.is_healthy
        resumed.set()
        wait_until(lambda: worker.is_healthy)
    finally:
        resumed.set()
        worker.stop()


def test_health_fails_without_working_maintenance(tmp_path, wait_until, monkeypatch):
    site = Site(tmp_path / "site.db", sketch_model=None, device="cpu", keep_days=1)
    client = TestClient(application(site))
    assert client.get("/health").status_code == 503  # it has not been entered
    monkeypatch.setattr(site.gallery, "sync", lambda: 1 / 0)
    with site:
        wait_until(lambda: client.get("/health").json() == {"status": "failing"})
        wait_until((tmp_path / "site.db-service/clock").exists)  # retention is independent


def test_blocked_erasure_is_finished_without_retention(
    tmp_path, crop_paths, wait_until, monkeypatch
):
    def is_stored(content):
        return any(content in file.read_bytes() for file in tmp_path.glob("site.db*"))

    monkeypatch.setattr("reid_sdk.storage.sql.PURGE_TIMEOUT_SECONDS", 0.01)
    site = Site(tmp_path / "site.db", sketch_model=None, device="cpu", state=tmp_path / "state")
    ids = site.gallery.add(crop_paths[0])
    jpeg_fragment = site.gallery.jpeg(ids[0])[700:740]
    with closing(sqlite3.connect(tmp_path / "site.db")) as backup:
        backup.execute("BEGIN").execute("SELECT count(*) FROM crops").fetchall()
        with pytest.raises(StoreError):
            site.gallery.forget(ids)
    assert is_stored(jpeg_fragment)
    with site:
        wait_until(lambda: not is_stored(jpeg_fragment))


@pytest.mark.parametrize("keep_days", [0, -1, float("nan"), 1e9])
def test_invalid_keep_days_is_rejected(tmp_path, keep_days):
    with pytest.raises(ReidError, match="`keep_days`"):
        Site(tmp_path / "site.db", keep_days=keep_days)
