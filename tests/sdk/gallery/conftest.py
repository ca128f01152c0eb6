import os
import sqlite3
from contextlib import closing
from secrets import token_hex
from types import SimpleNamespace

import pytest

from reid_sdk import Gallery


@pytest.fixture
def postgres_url():
    """The URL of a new, empty database."""
    if not (url := os.environ.get("REID_TEST_POSTGRES")):
        pytest.skip("REID_TEST_POSTGRES is not set; `.ci/postgres pytest` starts a server")
    import psycopg

    name = f"test_{token_hex(4)}"
    with psycopg.connect(url, autocommit=True) as connection:
        connection.execute(f"CREATE DATABASE {name}")
        yield f"{url}{'&' if '?' in url else '?'}dbname={name}"
        connection.execute(f"DROP DATABASE {name} WITH (FORCE)")


@pytest.fixture
def sqlite_path(tmp_path):
    (tmp_path / "site").mkdir()
    return tmp_path / "site/gallery.db"


@pytest.fixture(params=["sqlite_path", "postgres_url"], ids=["sqlite", "postgres"])
def location(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def gallery(location, gsc):
    with Gallery.open(location, gsc) as opened_gallery:
        yield opened_gallery


@pytest.fixture
def execute_sql(location):
    """Run one statement on a separate connection, as another program would."""

    def execute(statement):
        if isinstance(location, str):
            import psycopg

            with psycopg.connect(location, options="-c search_path=reid,public") as connection:
                cursor = connection.execute(statement)
                return cursor.fetchall() if cursor.description else []
        with closing(sqlite3.connect(location, isolation_level=None)) as connection:
            return connection.execute(statement).fetchall()

    return execute


@pytest.fixture
def make_embedding_space():
    """Stands in for a model where a test gives a store its embeddings directly."""
    return lambda dim: SimpleNamespace(manifest=SimpleNamespace(space="test"), dim=dim)


@pytest.fixture
def inject_failure(location, monkeypatch):
    """Make one later statement fail: the first that `predicate` accepts. None disarms it."""
    if isinstance(location, str):
        from psycopg import OperationalError

        from reid_sdk.storage import postgres_connection as module
    else:
        from sqlite3 import OperationalError

        from reid_sdk.storage import sqlite_file as module
    real_execute, state = module._execute, SimpleNamespace(predicate=None)

    def execute(connection, statement, *values):
        if state.predicate and state.predicate(statement):
            state.predicate = None
            raise OperationalError("injected failure")
        return real_execute(connection, statement, *values)

    monkeypatch.setattr(module, "_execute", execute)
    return lambda predicate: setattr(state, "predicate", predicate)
