"""The guarantees that only a PostgreSQL gallery gives."""

import os
import shutil
import subprocess
import traceback
from pathlib import Path
from secrets import token_hex
from tempfile import TemporaryDirectory
from time import monotonic, sleep

import psycopg
import pytest
from psycopg.conninfo import conninfo_to_dict

from reid_sdk import Gallery, ReidError
from reid_sdk.errors import StoreError


@pytest.fixture
def admin_connection(postgres_url):
    with psycopg.connect(postgres_url, autocommit=True) as connection:
        yield connection


@pytest.fixture
def unprivileged_role(admin_connection):
    name = f"role_{token_hex(4)}"
    admin_connection.execute(f"CREATE ROLE {name} LOGIN")
    yield name
    admin_connection.execute(f"DROP OWNED BY {name} CASCADE; DROP ROLE {name}")


@pytest.fixture
def pooler_url(postgres_url):
    """The URL of a PgBouncer in transaction mode that rotates between its backends."""
    if not (executable := shutil.which("pgbouncer")):
        pytest.skip("pgbouncer is not installed")
    options = conninfo_to_dict(postgres_url)
    with TemporaryDirectory() as directory:
        configuration = Path(directory, "pgbouncer.ini")
        configuration.write_text(
            f"[databases]\nsite = {' '.join(f'{key}={value}' for key, value in options.items())}\n"
            f"[pgbouncer]\nunix_socket_dir = {directory}\nlisten_port = 6432\nauth_type = any\n"
            "pool_mode = transaction\nserver_round_robin = 1\n"
            "server_reset_query_always = 1\n"
        )
        user = "nobody" if os.getuid() == 0 else None  # PgBouncer refuses to run as root
        if user:
            shutil.chown(directory, user)
        with subprocess.Popen([executable, "-q", configuration], user=user) as process:
            try:
                deadline = monotonic() + 20
                while not Path(directory, ".s.PGSQL.6432").exists() and monotonic() < deadline:
                    sleep(0.02)
                yield f"postgresql:///site?host={directory}&port=6432"
            finally:
                process.kill()


def check_gallery_operations(url, model, photos):
    with Gallery.open(url, model) as gallery:
        ids = [gallery.add(photo, track=index)[0] for index, photo in enumerate(photos[:8])]
        assert [gallery.search(photo)[0].id for photo in photos[:8]] == ids
        assert (gallery.forget(ids[:3], tracks=True), len(gallery)) == (3, 5)


def test_a_lost_connection_is_an_error_and_the_next_call_reconnects(
    postgres_url, admin_connection, gsc, photo_paths
):
    with Gallery.open(postgres_url, gsc) as gallery:
        ids = gallery.add(photo_paths[:2])
        admin_connection.execute(
            "SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity "
            "WHERE datname = current_database() AND pid <> pg_backend_pid()"
        )
        with pytest.raises(StoreError, match="reconnects"):
            gallery.search(photo_paths[1])
        assert gallery.search(photo_paths[1])[0].id == ids[1]
        assert gallery.add(photo_paths[2]) > ids


def test_a_database_with_no_gallery_is_refused_unless_created(postgres_url, gsc):
    with pytest.raises(ReidError, match="no gallery"):
        Gallery.open(postgres_url, gsc, create=False)


def test_an_unprivileged_role_uses_the_schema_and_extension_of_an_administrator(
    postgres_url, admin_connection, unprivileged_role, gsc, photo_paths
):
    url = f"{postgres_url}&user={unprivileged_role}"
    admin_connection.execute(
        'CREATE SCHEMA "Extensions"; CREATE EXTENSION vector SCHEMA "Extensions"; '
        f'GRANT ALL ON SCHEMA "Extensions" TO {unprivileged_role}; CREATE SCHEMA reid'
    )
    with pytest.raises(ReidError, match="USAGE and CREATE"):
        Gallery.open(url, gsc)
    admin_connection.execute(f"GRANT USAGE, CREATE ON SCHEMA reid TO {unprivileged_role}")
    check_gallery_operations(url, gsc, photo_paths)


def test_a_transaction_pooler_is_supported(pooler_url, gsc, photo_paths):
    check_gallery_operations(pooler_url, gsc, photo_paths)


@pytest.mark.parametrize(
    "template",
    [
        "postgresql://ann:{}@/site?",
        "postgresql://ann:a@{}@/site?",
        "postgresql://ann:a/{}@/site?",
        "postgresql://ann:%zz{}@/site?",
        "postgresql:///site?password={}&",
        "postgresql+psycopg://ann:{}@/site?",
        "postgresql:/ann:{}@/site?",
        "dbname=site password={} ",
    ],
)
def test_no_error_or_log_shows_the_password(template, gsc, tmp_path, caplog):
    """The host is an empty directory, where no server listens."""
    with pytest.raises(ReidError) as error_info:
        Gallery.open(f"{template.format('hunter' + '2')}host={tmp_path}", gsc)
    assert "hunter2" not in "".join(traceback.format_exception(error_info.value)) + caplog.text
