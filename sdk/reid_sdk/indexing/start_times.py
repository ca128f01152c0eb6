"""A recording's start time, from its file name."""

import re
from datetime import UTC, datetime, tzinfo
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from reid_sdk.errors import ReidError, UnreadableVideoError

# The regular expression of each strptime directive, and of the wildcard.
TOKEN_EXPRESSIONS = {
    "%Y": r"\d{4}",
    **dict.fromkeys(("%y", "%m", "%d", "%H", "%I", "%M", "%S"), r"\d\d"),
    "%j": r"\d{3}",
    "%f": r"\d{1,6}",
    "%b": "[A-Za-z]{3}",
    "%p": "[APap][Mm]",
    "%z": r"Z|[+-]\d\d(?::?\d\d)?",
    "%s": r"\d{9,10}",
    "*": "[^/]*?",
}


class StartTimePattern:
    """A strptime pattern, which is searched for in a file's path."""

    def __init__(self, pattern: str, timezone: str | tzinfo | None) -> None:
        """Compile `pattern`.

        Args:
            pattern: Directives of `TOKEN_EXPRESSIONS`, `*` for any text, and literal text.
            timezone: An IANA name or a UTC offset. Required unless `pattern` has %z or %s.

        Raises:
            ReidError: The pattern does not determine a time, or the zone is missing or unknown.
        """
        self._pattern = pattern
        tokens = re.findall("%.?|.", pattern)
        self._directives = directives = [token for token in tokens if token.startswith("%")]
        present = set(directives)
        has_date = present & {"%Y", "%y"} and ("%j" in present or "%d" in present)
        has_month, has_hour = present & {"%m", "%b", "%j"}, {"%H"} <= present or "%I" in present
        is_complete = (has_date and has_month and has_hour) or present == {"%s"}
        is_supported = present <= TOKEN_EXPRESSIONS.keys() and len(present) == len(directives)
        if not (is_complete and is_supported and ("%I" in present) == ("%p" in present)):
            raise ReidError(
                "`start_pattern` must give a date and an hour, as %Y%m%d_%H%M%S does, using each "
                f"of {' '.join(TOKEN_EXPRESSIONS)} at most once, got {pattern!r}."
            )
        if timezone is None and not present & {"%z", "%s"}:
            raise ReidError(
                f"`start_pattern` {pattern!r} has no %z, so `timezone` is required, "
                "such as Europe/Berlin, UTC or +01:00."
            )
        self._timezone = _parse_timezone(timezone or UTC)
        expression = "".join(
            f"({TOKEN_EXPRESSIONS[token]})"
            if token in present
            else TOKEN_EXPRESSIONS.get(token, re.escape(token))
            for token in tokens
        )
        self._expression = re.compile(rf"(?<!\d){expression}(?!\d)")

    def parse_start_time(self, path: Path) -> datetime:
        """Return the first time in the file's name, or in as many directories as the pattern has.

        Raises:
            UnreadableVideoError: The name has no such time, or a daylight saving change makes
                it ambiguous or impossible.
        """
        name = "/".join(path.absolute().parts[-1 - self._pattern.count("/") :])
        match = self._expression.search(name)
        try:
            if self._directives == ["%s"] and match:
                return datetime.fromtimestamp(int(match[1]), UTC)
            fields = " ".join(match.groups()) if match else ""
            time = datetime.strptime(fields, " ".join(self._directives))
        except ValueError:
            raise UnreadableVideoError(
                f"{path}: has no valid time that matches `start_pattern` {self._pattern!r}."
            ) from None
        if time.tzinfo:
            return time
        time = time.replace(tzinfo=self._timezone)
        if time.utcoffset() != time.replace(fold=1).utcoffset():
            raise UnreadableVideoError(
                f"{path}: {time:%Y-%m-%d %H:%M} occurs twice or never in `timezone` "
                f"{self._timezone}, because the clocks change. Index this file with `start`."
            )
        return time


def _parse_timezone(timezone: str | tzinfo) -> tzinfo:
    if isinstance(timezone, tzinfo):
        return timezone
    try:
        if re.fullmatch(TOKEN_EXPRESSIONS["%z"], timezone):
            return datetime.fromisoformat(f"2000-01-01T00:00{timezone}").tzinfo or UTC
        return ZoneInfo(timezone)
    except ZoneInfoNotFoundError, ValueError, OSError:
        raise ReidError(
            "`timezone` must be an IANA name such as Europe/Berlin or an offset such as +01:00, "
            f"got {timezone!r}."
        ) from None
