"""Bearer tokens, stored as SHA-256 hashes in tokens.json."""

from collections.abc import Generator
from contextlib import contextmanager
from hashlib import sha256
from pathlib import Path
from secrets import token_hex
from typing import Literal

import msgspec
from filelock import FileLock

from reid_sdk.errors import ReidError
from reid_sdk.utils.filesystem import write_atomically
from reid_sdk.utils.validation import validate_name

type TokenScope = Literal["read", "write"]


class TokenOwner(msgspec.Struct, frozen=True):
    name: str
    scope: TokenScope


class TokenStore:
    """The tokens of one service. Nothing is cached, so a revocation takes effect immediately.

    Every method raises `ReidError` if the file is corrupt. Concurrent changes from any number of
    threads and processes are serialized.
    """

    def __init__(self, state_directory: Path) -> None:
        self.file = state_directory / "tokens.json"

    def find_owner(self, token: str) -> TokenOwner | None:
        """Return the owner of `token`, or None if it is not valid."""
        return self.read_owners().get(_hash_token(token))

    def read_owners(self) -> dict[str, TokenOwner]:
        """Return the owner of each token, by the token's hash."""
        try:
            return msgspec.json.decode(self.file.read_bytes(), type=dict[str, TokenOwner])
        except FileNotFoundError:
            return {}
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise ReidError(
                f"{self.file} is corrupt: {error}. Delete it, and issue the tokens again."
            ) from None

    def issue_token(self, name: str, scope: TokenScope) -> str:
        """Create a token and return it. It cannot be retrieved later.

        Raises:
            ReidError: `name` is not a printable string, or already has a token.
        """
        validate_name("name", name)
        token = token_hex(24)
        with self._edit_owners() as owners:
            if any(owner.name == name for owner in owners.values()):
                raise ReidError(f"`name` must not already have a token, got {name!r}.")
            owners[_hash_token(token)] = TokenOwner(name, scope)
        return token

    def revoke_token(self, name: str) -> None:
        """Delete the token of `name`, or raise `ReidError` if it has none."""
        with self._edit_owners() as owners:
            hashes = [token_hash for token_hash, owner in owners.items() if owner.name == name]
            if not hashes:
                raise ReidError(f"`name` must have a token in {self.file}, got {name!r}.")
            for token_hash in hashes:
                del owners[token_hash]

    @contextmanager
    def _edit_owners(self) -> Generator[dict[str, TokenOwner]]:
        self.file.parent.mkdir(0o700, parents=True, exist_ok=True)
        with FileLock(self.file.with_suffix(".lock"), mode=0o600):
            owners = self.read_owners()
            yield owners
            with write_atomically(self.file) as temporary_path:
                temporary_path.touch(0o600)
                temporary_path.write_bytes(msgspec.json.format(msgspec.json.encode(owners)))


def get_default_state_directory(location: str) -> Path:
    """Return the default directory for the tokens and audit log of the gallery at `location`."""
    return Path("reid-service" if "://" in location else f"{location}-service")


def _hash_token(token: str) -> str:
    return sha256(token.encode()).hexdigest()
