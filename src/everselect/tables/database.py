"""The rows of a query, through SQLAlchemy. The connection is read-only wherever the database offers that."""

import os
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import quote

import sqlalchemy as sa

from everselect.errors import InputError
from everselect.tables.names import default_name, distinct_names
from everselect.tables.snapshot import Row, Snapshot

_ROWS_PER_FETCH = 2_000
_EXAMPLES = "such as sqlite:///plant.db or postgresql://user:password@host/plant"


def read_query(address: str | Path, name: str, query: str | None, folder: Path) -> Snapshot:
    """Run the query once, on the database at a URL or in a SQLite file."""
    if not query or not query.strip():
        raise InputError(f"{name} is a database. Say which rows to read, as in --query 'select * from readings'.")
    url = _parse(address, name)
    try:
        engine = sa.create_engine(url, poolclass=sa.NullPool)
        settings = {"postgresql_readonly": True} if engine.name == "postgresql" else {}
        with engine.connect().execution_options(
            yield_per=_ROWS_PER_FETCH, no_parameters=True, **settings
        ) as connection:
            return Snapshot(_rows(connection.exec_driver_sql(query), name), folder, name, "row")
    except ImportError as error:
        extra = 'pip install ".[postgres]", in a clone of everselect' if error.name == "pg8000" else "pip"
        raise InputError(f"{name} needs the driver {error.name}. Install it with {extra}.") from None
    except sa.exc.NoSuchModuleError:
        raise InputError(f"{name} names no known kind of database. Give a file, or a URL {_EXAMPLES}.") from None
    except InputError:
        raise
    except (sa.exc.SQLAlchemyError, OSError, TypeError, ValueError) as error:  # Drivers check the URL's settings.
        raise InputError(f"{name} cannot be queried ({_cause(error, url)}). Check the URL and --query.") from None


def _parse(address: str | Path, name: str) -> sa.URL:
    try:
        url = sa.URL.create("sqlite", database=str(address)) if isinstance(address, Path) else sa.make_url(address)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if url is None or (url.get_backend_name() != "sqlite" and "@" in f"{url.host}{url.database}"):
        raise InputError(f"{name} is not a URL {_EXAMPLES}. In a password, write @ as %40.")
    if url.drivername in ("postgres", "postgresql"):  # SQLAlchemy's own choice, psycopg, is under the LGPL.
        return url.set("postgresql+pg8000", password=url.password or os.environ.get("PGPASSWORD"))
    if url.drivername == "sqlite" and "uri" not in url.query:
        if not Path(url.database or "").is_file():
            raise InputError(
                f"{name}: there is no such file. Its path follows sqlite:///, so a full one makes four slashes."
            )
        return url.set(database=f"file:{quote(url.database or '')}").update_query_dict({"mode": "ro", "uri": "true"})
    return url


def _rows(result: sa.CursorResult[tuple[object, ...]], name: str) -> Iterator[Row]:
    names = distinct_names(name, [key or default_name(position) for position, key in enumerate(result.keys())], None)
    for number, cells in enumerate(result, 1):
        yield number, dict(zip(names, cells, strict=True))


def _cause(error: Exception, url: sa.URL) -> str:
    """Return the driver's own words, without any secret that it repeats."""
    cause = getattr(error, "orig", None) or error
    detail = cause.args[0] if cause.args else None
    text = str(detail.get("M", detail) if isinstance(detail, dict) else cause).partition("\n")[0]
    secrets = [value for key, values in url.normalized_query.items() if key not in ("mode", "uri") for value in values]
    for secret in filter(None, [url.password, *secrets]):
        text = text.replace(secret, "***")
    return text
