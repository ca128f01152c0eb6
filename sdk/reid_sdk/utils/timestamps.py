"""Conversion of times to and from their stored form: microseconds since 1970, in UTC."""

from datetime import UTC, datetime, timedelta

from reid_sdk.errors import ReidError

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
MICROSECOND = timedelta(microseconds=1)
MICROSECONDS_PER_SECOND = 1_000_000


def to_microseconds(parameter: str, time: datetime) -> int:
    """Convert `time`, the value of `parameter`, to microseconds since 1970.

    Raises:
        ReidError: If `time` has no time zone, or is out of range.
    """
    if not isinstance(time, datetime) or time.utcoffset() is None:
        raise ReidError(
            f"`{parameter}` must be a time with a zone, such as 2027-01-05T14:30+01:00, got {time}."
        )
    if not 1 < time.year < 9999:  # beyond these, conversion to another zone can overflow
        raise ReidError(f"`{parameter}` must be in the years 2 to 9998, got {time}.")
    return (time - EPOCH) // MICROSECOND


def from_microseconds(microseconds: int | None) -> datetime | None:
    """Invert `to_microseconds`, giving a time in UTC. None stays None."""
    return None if microseconds is None else EPOCH + int(microseconds) * MICROSECOND


def get_current_microseconds() -> int:
    """Return the current time in microseconds since 1970."""
    return to_microseconds("now", datetime.now(UTC))


def format_offset(seconds: float) -> str:
    """Format a position in a video as hours, minutes and seconds: 1:02:03.4."""
    minutes, tenths = divmod(round(10 * seconds), 600)
    return f"{minutes // 60}:{minutes % 60:02}:{tenths / 10:04.1f}"
