"""The rows of a query, through SQLAlchemy. Nothing is ever committed."""

import os
import re
import ssl
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any
from urllib.parse import quote, urlsplit
from urllib.request import url2pathname

import sqlalchemy as sa

from everselect.addresses import url_parts
from everselect.errors import InputError
from everselect.io.tables.header import default_name, distinct_names
from everselect.io.tables.records import Row, Snapshot

_ROWS_PER_FETCH = 2_000
_EXAMPLES = "such as sqlite:///plant.db or postgresql://user:password@host/plant"
_SSL_SETTINGS = ("sslmode", "sslrootcert", "sslcert", "sslkey")
_SSL_MODES = ("disable", "allow", "prefer", "require", "verify-ca", "verify-full")
_READ_ONLY = {"sqlite": "pragma query_only = on", "postgresql": "set transaction read only"}
_QUOTED_OR_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|(\$\w*\$).*?\1|--[^\n]*|/\*.*?\*/""", re.DOTALL)
# Some databases have no read-only mode and commit these by themselves, and the last ones would end a read-only mode.
_WRITING = re.compile(
    r"(?i)(?:^|;)\s*(alter|attach|copy|create|delete|drop|grant|insert|merge|rename|replace|revoke|truncate|update"
    r"|vacuum|abort|commit|end|rollback)\b"
)


def read_query(address: str | Path, name: str, query: str | None, folder: Path, decimal: str) -> Snapshot:
    """Run the query once, on the database at a URL or in a SQLite file."""
    if not query or not query.strip():
        raise InputError(f"{name} is a database. Say which rows to read, as in --query 'select * from readings'.")
    if writing := _WRITING.search(_QUOTED_OR_COMMENT.sub(" ", query)):
        raise InputError(f"{name} cannot be queried with {writing[1]!r}, since it is only read. Give a select.")
    url = _parse(address, name)
    try:
        is_pg8000 = url.drivername == "postgresql+pg8000"
        arguments = {"ssl_context": _ssl_context(sa.make_url(str(address)).query, name)} if is_pg8000 else {}
        with sa.create_engine(url, poolclass=sa.NullPool, connect_args=arguments).connect() as connection:
            if connection.dialect.name in _READ_ONLY:
                connection.exec_driver_sql(_READ_ONLY[connection.dialect.name])
            streaming = connection.execution_options(yield_per=_ROWS_PER_FETCH, no_parameters=True)
            return Snapshot(_rows(streaming.exec_driver_sql(query), name), folder, name, "row", decimal)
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
    """Return the URL to connect to, without the settings that `_ssl_context` stands for."""
    if isinstance(address, Path):
        return _read_only_file(sa.URL.create("sqlite", database=str(address)), name)
    parts = url_parts(address)
    try:
        url = sa.make_url(address)
    except (sa.exc.ArgumentError, ValueError):
        url = None
    if not parts or url is None or (url.host or "") != parts["host"].strip("[]"):
        raise InputError(
            f"{name} is not a URL {_EXAMPLES}, or can be read in two ways. "
            "In a password or a setting, write @ as %40, / as %2F and ? as %3F."
        )
    if url.drivername in ("postgres", "postgresql", "postgresql+pg8000"):  # The default, psycopg, is under the LGPL.
        url = url.difference_update_query(_SSL_SETTINGS)
        return url.set("postgresql+pg8000", password=url.password or os.environ.get("PGPASSWORD"))
    return _read_only_file(url, name) if url.get_backend_name() == "sqlite" else url


def _read_only_file(url: sa.URL, name: str) -> sa.URL:
    path = url.database or ""
    if path.startswith("file:") and "uri" in url.query:
        path = url2pathname(urlsplit(path).path)
    if not Path(path).is_file():
        raise InputError(
            f"{name}: there is no such file. Its path follows sqlite:///, so a full one makes four slashes."
        )
    return url.set(database=f"file:{quote(path)}").update_query_dict({"mode": "ro", "uri": "true"})


def _ssl_context(settings: Mapping[str, Any], name: str) -> ssl.SSLContext | bool | None:
    """Turn libpq's settings into pg8000's: False for no encryption, and None for it if the server offers it."""
    mode, root, certificate, key = map(settings.get, _SSL_SETTINGS)
    if mode not in (None, *_SSL_MODES):
        raise InputError(f"{name}: sslmode must be one of {', '.join(_SSL_MODES)}.")
    if mode == "disable":
        return False
    if mode in (None, "allow", "prefer") and not (root or certificate):
        return None
    context = ssl.create_default_context(cafile=None if root == "system" else root)
    context.check_hostname = mode == "verify-full" or root == "system"
    if mode not in ("verify-ca", "verify-full") and not root:
        context.verify_mode = ssl.CERT_NONE
    if certificate:
        context.load_cert_chain(certificate, key)
    return context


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
