import json
import shutil
import sqlite3
from contextlib import closing
from datetime import UTC, datetime
from pathlib import Path

import pytest

from reid_sdk import Gallery
from reid_sdk.errors import StoreError
from reid_sdk.service import retention
from reid_sdk.service.audit import AuditLog
from reid_sdk.service.retention import SECONDS_PER_DAY, RetentionPolicy, TrustedClock

RELEASE_CLOCK_FILE = Path(__file__).parent / "v0_1_0/site.db-service/clock"
START_TIME = float(RELEASE_CLOCK_FILE.read_text())


class FakeTime:
    """Stands in for the `time` module."""

    wall_time, monotonic_time = START_TIME, 0.0

    def time(self):
        return self.wall_time

    def monotonic(self):
        return self.monotonic_time

    def advance_days(self, elapsed=0, jump=0):
        self.wall_time += (elapsed + jump) * SECONDS_PER_DAY
        self.monotonic_time += elapsed * SECONDS_PER_DAY


@pytest.fixture
def fake_time(monkeypatch):
    monkeypatch.setattr(retention, "time", fake := FakeTime())
    return fake


@pytest.fixture
def gallery(gsc, crop_paths, tmp_path):
    """Crops that are 40, 29.5 and 0 days old at `START_TIME`."""
    times = [
        datetime.fromtimestamp(START_TIME - age * SECONDS_PER_DAY, UTC) for age in (40, 29.5, 0)
    ]
    with Gallery.open(tmp_path / "site.db", gsc) as gallery:
        gallery.add(crop_paths[:3], time=times)
        yield gallery


@pytest.fixture
def create_policy(gallery, tmp_path, fake_time):
    return lambda: RetentionPolicy(gallery, 30, tmp_path, AuditLog(tmp_path))


def read_audited_counts(directory):
    lines = (directory / "audit.jsonl").read_text().splitlines()
    return [json.loads(line)["crops"] for line in lines]


def read_trusted_day(clock):
    day = (clock.read_time() - START_TIME) / SECONDS_PER_DAY
    clock.save_state()
    return round(day, 3)


def test_clock_jump_is_ignored_for_one_day_across_restart(
    gallery, create_policy, fake_time, tmp_path
):
    def count_crops_after(elapsed=0, jump=0):
        fake_time.advance_days(elapsed, jump)
        policy.expire_crops()
        return len(gallery)

    policy = create_policy()
    assert [count_crops_after(), count_crops_after(jump=365)] == [2, 2]
    assert count_crops_after(0.6) == 1  # it expires by the time before the jump
    policy = create_policy()
    assert (count_crops_after(0.3), policy.is_held) == (1, True)
    assert (count_crops_after(0.2), policy.is_held) == (0, False)
    assert read_audited_counts(tmp_path) == [1, 1, 1]


@pytest.mark.parametrize(("period_days", "uptime_hours"), [(1, 23), (1, 0), (2, 1), (7, 8)])
def test_trusted_time_keeps_up_with_regular_restarts(
    fake_time, tmp_path, period_days, uptime_hours
):
    shutil.copy(RELEASE_CLOCK_FILE, tmp_path)
    for day in range(3, 40, period_days):
        fake_time.wall_time = START_TIME + day * SECONDS_PER_DAY
        clock = TrustedClock(tmp_path / "clock")
        fake_time.advance_days(uptime_hours / 24)
        trusted_day = read_trusted_day(clock)
    assert day - 2 * period_days <= trusted_day <= day + 1


def test_second_wrong_clock_does_not_confirm_first(fake_time, tmp_path):
    shutil.copy(RELEASE_CLOCK_FILE, tmp_path)
    for _ in range(2):
        fake_time.advance_days(jump=365)
        assert read_trusted_day(TrustedClock(tmp_path / "clock")) == 0


@pytest.mark.parametrize("restarts", [False, True])
def test_corrected_clock_cancels_hold(fake_time, tmp_path, restarts):
    clock = TrustedClock(tmp_path / "clock")
    fake_time.advance_days(jump=365)
    assert read_trusted_day(clock) == 0
    fake_time.advance_days(0.001, jump=-365)
    if restarts:
        clock = TrustedClock(tmp_path / "clock")
    assert (read_trusted_day(clock), clock.held_jumps) == (0.001, [])
    assert float((tmp_path / "clock").read_text()) == fake_time.wall_time


def test_deleting_clock_file_ends_hold(fake_time, tmp_path):
    shutil.copy(RELEASE_CLOCK_FILE, tmp_path)
    fake_time.advance_days(jump=5)
    assert read_trusted_day(TrustedClock(tmp_path / "clock")) == 0
    (tmp_path / "clock").unlink()
    assert read_trusted_day(TrustedClock(tmp_path / "clock")) == 5


def test_expiry_is_audited_when_audit_log_recovers(gallery, create_policy, tmp_path):
    (tmp_path / "audit.jsonl").mkdir()
    policy = create_policy()
    with pytest.raises(StoreError, match="audit log"):
        policy.expire_crops()
    assert len(gallery) == 2
    (tmp_path / "audit.jsonl").rmdir()
    policy.expire_crops()
    assert read_audited_counts(tmp_path) == [1]


def test_expiry_during_backup_is_audited_and_finished_later(
    gallery, create_policy, tmp_path, monkeypatch
):
    def is_stored(content):
        return any(content in file.read_bytes() for file in tmp_path.glob("site.db*"))

    monkeypatch.setattr("reid_sdk.storage.sql.PURGE_TIMEOUT_SECONDS", 0.01)
    jpeg_fragment, policy = gallery.jpeg(1)[700:740], create_policy()
    with closing(sqlite3.connect(tmp_path / "site.db")) as backup:
        backup.execute("BEGIN").execute("SELECT count(*) FROM crops").fetchall()
        for _ in range(2):
            with pytest.raises(StoreError):
                policy.expire_crops()
        assert (len(gallery), read_audited_counts(tmp_path)) == (2, [1])
        assert is_stored(jpeg_fragment)
    policy.expire_crops()
    assert (is_stored(jpeg_fragment), read_audited_counts(tmp_path)) == (False, [1])
