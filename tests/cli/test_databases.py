"""Tables in SQLite, and in a PostgreSQL server that the tests start for themselves."""

import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
import zipfile
from contextlib import closing
from pathlib import Path

import polars as pl
import pytest

from everselect import InputError
from everselect.io.tables import open_table

PASSWORD = "s3cr@t/word"
ESCAPED = "s3cr%40t%2Fword"
ALL = "select * from history order by n"
ENCRYPTED = "select ssl from pg_stat_ssl where pid = pg_backend_pid()"


@pytest.fixture(scope="module")
def server():
    """The address of a server on the loopback interface, without a user, and its self-signed certificate."""
    pytest.importorskip("adbc_driver_postgresql")
    initdb = shutil.which("initdb") or next(Path("/usr/lib/postgresql").glob("*/bin/initdb"), None)
    if not initdb or not shutil.which("openssl"):
        pytest.skip("PostgreSQL or OpenSSL is not installed.")
    user = "nobody" if os.geteuid() == 0 else None  # The server refuses to run as root.
    with tempfile.TemporaryDirectory() as folder, socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
        probe.close()
        Path(folder, "password").write_text(PASSWORD)
        certify = "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=plant.example -keyout key -out certificate"
        subprocess.run(certify.split(), cwd=folder, check=True, capture_output=True)
        for path in (folder, *Path(folder).iterdir()) if user else ():
            shutil.chown(path, user)

        def call(program, *arguments):
            command = [Path(initdb).resolve().with_name(program), "-D", "data", *arguments]
            subprocess.run(command, cwd=folder, user=user, check=True, stdout=subprocess.DEVNULL)

        call("initdb", "-U", "plant", "-A", "scram-sha-256", "--pwfile", "password", "-E", "UTF8", "--no-sync")
        Path(folder, "data/postgresql.auto.conf").write_text("ssl = on")
        encrypted = f"-c ssl_cert_file={folder}/certificate -c ssl_key_file={folder}/key"
        call("pg_ctl", "start", "-w", "-l", "log", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F {encrypted}")
        try:
            yield f"127.0.0.1:{port}/postgres", f"{folder}/certificate"
        finally:
            call("pg_ctl", "stop", "-m", "immediate")


@pytest.fixture
def postgres(server):
    return server[0]


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, kb):
    """A database that holds history.csv and leak.csv, each with its row numbers in `n`."""
    tables = {name: pl.read_csv(f"{name}.csv").with_columns(n=pl.int_range(pl.len())) for name in ("history", "leak")}
    if request.param == "sqlite":
        with closing(sqlite3.connect("plant.db")) as database:
            for name, rows in tables.items():
                rows.to_pandas().to_sql(name, database, index=False)
        return "sqlite:///plant.db"
    url = f"postgresql://plant:{ESCAPED}@{request.getfixturevalue('postgres')}"
    from adbc_driver_postgresql import dbapi

    with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:
        for name, rows in tables.items():
            cursor.adbc_ingest(name, rows.to_arrow(), "replace")
    return url


def test_a_query_gives_what_the_file_gives(run, ask, url, monkeypatch):
    monkeypatch.setattr("everselect.io.tables.source.CHUNK_ROWS", 200)
    columns = "temp, speed, load, flow, hum"
    query = f"select {columns}, state from history where state not like '%:x%' order by n; -- all"
    made = run("init db.kb --label state --json", url, "--query", query)
    updated = run("update db.kb --json", url, "--query", f"select {columns} from leak order by n")
    assert ask("update plant.kb leak.csv")["new_classes"] == ["new-1"]
    assert ask("update db.kb leak.csv")["skipped"]
    assert (
        run("predict db.kb", url, "--query", "select * from leak order by n").stdout
        == run("predict plant.kb leak.csv").stdout
    )
    with zipfile.ZipFile("db.kb") as saved:
        assert not any(b"s3cr" in saved.read(name) for name in saved.namelist())
    assert "s3cr" not in made.output + updated.output + run("show db.kb --json").output


@pytest.mark.parametrize(
    ("query", "message"),
    [
        ("", "--query 'select"),
        ("select * from absent", "absent"),
        ("select * from history where n < 0", "no rows"),
        ("select temp, temp from history", "both named 'temp'"),
        ("drop table history", "cannot be queried"),
        ("select ';' from history; /* done */ COMMIT; drop table history", "'COMMIT'"),
        ("with one as (select 1) delete from history returning *", "cannot be queried"),
        ("with gone as (delete from history returning *) select * from gone", "cannot be queried"),
    ],
)
def test_a_bad_query_is_refused_and_changes_nothing(run, refused, url, query, message):
    said = refused("predict plant.kb", url, "--query", query)
    assert message in said
    assert "s3cr" not in said
    assert said.strip().count("\n") == 0
    assert run("predict plant.kb", url, "--query", ALL).stdout.count("\n") == 301


def test_postgres_types_are_copied_as_they_are(kb, run, postgres, monkeypatch):
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    cells = {
        "key": ("'00000000-0000-0000-0000-000000000007'::uuid", "00000000-0000-0000-0000-000000000007"),
        "serial": ("1000000000000000000001::numeric", "1000000000000000000001"),
        "seen": ("'2024-01-31 08:00+05:30'::timestamptz", "2024-01-31T02:30:00.000000+0000"),
        "tags": ("array[1, 2]", "[1, 2]"),
        "price": ("12.5::money", "12.5"),
        "single": ("1.1::real", "1.1"),
        "took": ("interval '1 day 0.5 s'", "86400.5"),
        "sender": ("'192.0.2.7'::inet", "192.0.2.7/32"),
        "extra": ("'[1]'::jsonb", "[1]"),
    }
    measured = [f"1.25::numeric as {name}" for name in ("temp", "speed", "load", "flow", "hum")]
    query = "select " + ", ".join([*measured, *(f"{value} as {name}" for name, (value, _) in cells.items())])
    written = run(
        "predict plant.kb", f"postgres://plant@{postgres}", "--query", query, *(f"--id={name}" for name in cells)
    )
    assert pl.read_csv(written.stdout_bytes, infer_schema=False).row(0)[:-1] == tuple(
        text for _, text in cells.values()
    )


@pytest.mark.parametrize(
    "line",
    [
        "predict plant.kb postgresql://plant:s3cr-wrong@{}",
        "predict plant.kb postgresql://plant@{}?password=s3cr",
        "predict plant.kb postgresql://plant@{}?password=s3cr%zz",
        "predict plant.kb postgresql://plant@{}?password=a&s3cr",
        "predict plant.kb postgrez://plant:s3cr@{}",
        "predict plant.kb leak.csv postgresql://plant:s3cr@{}",
        "predict postgresql://plant:s3cr@{} leak.csv",
    ],
)
def test_no_failure_shows_the_password(kb, run, postgres, line):
    result = run(line.format(postgres), "--query", ALL, "-o", "o.csv", "--json", status=2 if "csv post" in line else 1)
    assert postgres in result.stdout
    assert "s3cr" not in result.output


def _first_cell(url, query):
    with open_table(url, query=query) as table:
        return next(table.chunks()).item(0, 0)


def test_postgres_is_read_only(postgres):
    url = f"postgresql+pg8000://plant:{ESCAPED}@{postgres}"
    assert _first_cell(url, "select current_setting('transaction_read_only')") == "on"


def test_a_decimal_comma_leaves_true_numbers_alone(postgres):
    with open_table(f"postgresql://plant:{ESCAPED}@{postgres}", query="select 1.125", decimal=",") as t:
        assert next(t.chunks()).item() == 1.125


def test_a_failure_after_some_rows_is_refused(postgres):
    with pytest.raises(InputError, match=r"cannot be queried \(division by zero\)"):
        _first_cell(f"postgresql://plant:{ESCAPED}@{postgres}", "select 1 / (9 - n) from generate_series(1, 9) n")


@pytest.mark.parametrize(
    "url",
    [
        "postgresql://{host}:{port}/postgres?connect_timeout=5&channel_binding=require",
        "postgresql://{host}:{port},{host}:{port}/postgres?target_session_attrs=any",
        "postgresql:///postgres?host={folder}&port={port}",
        "postgresql://",
    ],
)
def test_what_psql_takes_is_taken(server, monkeypatch, url):
    host, port = server[0].removesuffix("/postgres").split(":")
    variables = {"PGUSER": "plant", "PGPASSWORD": PASSWORD, "PGHOST": host, "PGPORT": port, "PGDATABASE": "postgres"}
    for variable, value in variables.items():
        monkeypatch.setenv(variable, value)
    url = url.format(host=host, port=port, folder=Path(server[1]).parent)
    url += ("&" if "?" in url else "?") + "options=-c%20search_path%3Dsite"
    assert _first_cell(url, "select current_user || ' in ' || current_setting('search_path')") == "plant in site"


@pytest.mark.parametrize(("mode", "outcome"), [("require", "true"), ("disable", "false")])
def test_pgsslmode_is_followed(postgres, monkeypatch, mode, outcome):
    monkeypatch.setenv("PGSSLMODE", mode)
    assert _first_cell(f"postgresql://plant:{ESCAPED}@{postgres}", ENCRYPTED) == outcome


def test_no_row_travels_in_the_clear_if_pgsslmode_forbids_it(postgres, monkeypatch):
    from adbc_driver_postgresql import dbapi

    url = f"postgresql://plant:{ESCAPED}@{postgres}"
    with dbapi.connect(url, autocommit=True) as connection, connection.cursor() as cursor:

        def offer_encryption(state):
            cursor.execute(f"alter system set ssl = {state}")
            cursor.execute("select pg_reload_conf()")
            cursor.fetchall()
            assert any(_first_cell(f"{url}?sslmode=prefer", ENCRYPTED) == state for _ in range(200))

        offer_encryption("false")
        monkeypatch.setenv("PGSSLMODE", "require")
        try:
            with pytest.raises(InputError, match="server does not support SSL"):
                _first_cell(url, "select 1")
        finally:
            offer_encryption("true")


@pytest.mark.parametrize(
    ("settings", "outcome"),
    [
        ("sslmode=require", "true"),
        ("sslmode=disable", "false"),
        ("sslmode=verify-ca&sslrootcert={}", "true"),
        ("sslmode=verify-full&sslrootcert=system", "certificate verify failed"),
        ("sslmode=verify-full&sslrootcert={}", "does not match host name"),
        ("sslmode=yes", "invalid sslmode value"),
    ],
)
def test_sslmode_is_followed(server, settings, outcome):
    url = f"postgresql://plant:{ESCAPED}@{server[0]}?{settings.format(server[1])}"
    try:
        said = _first_cell(url, ENCRYPTED)
    except InputError as error:
        said = str(error)
    assert outcome in said


@pytest.mark.parametrize(
    "url",
    [
        "sqlite+pysqlite:///a.db",
        "sqlite:///a.db?uri=false",
        "sqlite:///file:a.db?uri=true&mode=rw",
        "sqlite:///a.db?note=a b&password=s3cr#",
    ],
)
def test_sqlite_is_read_only_under_every_url(run, refused, url):
    with closing(sqlite3.connect("a.db")) as database:
        database.executescript("create table t (a, y); insert into t values (1, 'x'), (2, 'x'), (8, 'z'), (9, 'z')")
    for query in ("pragma user_version = 7", "vacuum into 'copy.db'", "with one as (select 1) delete from t"):
        assert "cannot be queried" in refused("init a.kb --label y", url, "--query", query)
    made = run("init a.kb --label y", url, "--query", "select * from t where y != '; drop'")
    assert "s3cr" not in made.output + run("show a.kb --json").output


def test_sqlite_files(kb, run, refused):
    assert "no such file" in refused("predict plant.kb sqlite:///absent.db --query", ALL)
    assert "needs a database" in refused("predict plant.kb leak.csv --query", ALL)
    with closing(sqlite3.connect("loose #1.db")) as database, database:
        database.execute("create table t (a, y)")
        database.executemany("insert into t values (?, ?)", [(1, "x"), ("", "x"), ("9.5", "z"), (9.25, "z")] * 10)
    run("init loose.kb --label y", "loose #1.db", "--query", "select * from t")
    written = run("transform loose.kb", "loose #1.db", "--query", "select * from t limit 4")
    assert written.stdout.split() == ["a", "1", '""', "9.5", "9.25"]
