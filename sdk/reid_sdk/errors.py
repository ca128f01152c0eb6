"""The exception that callers catch, and its subclasses."""

import re

PASSWORD_PATTERN = re.compile(
    r"(\w\w:/+[^\s:/]*:)(?:(?!://).)*(?=@)|(password\s*=\s*)(?:'(?:\\.|[^'])*'|[^&\s]*)",
    re.IGNORECASE,
)


def redact_passwords(text: str) -> str:
    """Return `text` with *** for each password in a URL or a libpq connection string."""
    return PASSWORD_PATTERN.sub(r"\1\2***", text)


class ReidError(Exception):
    """A failure that the caller can fix. The message names the parameter, value and constraint.

    A parameter's name is in backticks, which the command line replaces with its flag.
    """

    def __init__(self, message: str = "") -> None:
        super().__init__(redact_passwords(message))


class UnreadableImageError(ReidError):
    """One image cannot be used. A job over many images may skip it."""


class UnreadableVideoError(ReidError):
    """One video cannot be used. A job over many videos may skip it."""


class MissingCropError(ReidError):
    """A gallery has no crop with that id."""


class StoreError(ReidError):
    """A disk or a database server failed. The same call may succeed later."""
