from datetime import UTC, datetime
from pathlib import Path

import pytest

from reid_sdk import ReidError
from reid_sdk.errors import UnreadableVideoError
from reid_sdk.indexing.start_times import StartTimePattern


@pytest.mark.parametrize(
    ("name", "pattern", "timezone"),
    [
        ("ch01_20270705_143000_20270705_150000.mp4", "%Y%m%d_%H%M%S", "Europe/Berlin"),
        ("gate 2027-07-05 14.30.mkv", "%Y-%m-%d %H.%M", "+02:00"),
        ("2027-07-05T07-30-00-0500.ts", "%Y-%m-%dT%H-%M-%S%z", None),
        ("gate-1814790600.mp4", "gate-%s", None),
        ("2027-07-05/12/gate/30.00.mp4", "%Y-%m-%d/%H/*/%M.%S", "UTC"),
        ("05Jul27 (08-30AM).avi", "%d%b%y (%I-%M%p)", "America/New_York"),
    ],
)
def test_start_time_is_parsed_from_the_name(name, pattern, timezone):
    start_time = StartTimePattern(pattern, timezone).parse_start_time(Path(name))
    assert start_time == datetime(2027, 7, 5, 12, 30, tzinfo=UTC)


@pytest.mark.parametrize(
    ("pattern", "timezone", "parameter"),
    [
        ("%H%M%S", "UTC", "start_pattern"),
        ("%Y%m%d", "UTC", "start_pattern"),
        ("%Y%m%d%H%Q", "UTC", "start_pattern"),
        ("%Y%m%d%I%M", "UTC", "start_pattern"),
        ("%Y%m%d%H%H", "UTC", "start_pattern"),
        ("%Y%m%d%H", None, "timezone"),
        ("%Y%m%d%H", "Berlin", "timezone"),
        ("%Y%m%d%H", "+99:00", "timezone"),
    ],
)
def test_incomplete_pattern_or_unknown_zone_is_refused(pattern, timezone, parameter):
    with pytest.raises(ReidError, match=f"`{parameter}`"):
        StartTimePattern(pattern, timezone)


@pytest.mark.parametrize(
    ("name", "parameter"),
    [
        ("gate.mp4", "start_pattern"),
        ("20271305_1200.mp4", "start_pattern"),
        ("20271031_0230.mp4", "timezone"),
        ("20270328_0230.mp4", "timezone"),
    ],
)
def test_missing_or_ambiguous_time_is_refused(name, parameter):
    with pytest.raises(UnreadableVideoError, match=f"`{parameter}`"):
        StartTimePattern("%Y%m%d_%H%M", "Europe/Berlin").parse_start_time(Path(name))
