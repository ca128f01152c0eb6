"""Validation of arguments that several packages accept."""

from reid_sdk.errors import ReidError

MAX_NAME_LENGTH = 500


def validate_name(parameter: str, value: object) -> None:
    """Raise `ReidError` unless `value` is a short, printable, non-empty string."""
    if not (isinstance(value, str) and value.isprintable() and 0 < len(value) <= MAX_NAME_LENGTH):
        raise ReidError(
            f"`{parameter}` must be a string of 1 to {MAX_NAME_LENGTH} printable characters, "
            f"got {value!r:.80}."
        )
