"""The rows of a query: PostgreSQL's through libpq, and any other's through SQLAlchemy. Nothing is committed."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import quote, unquote, urlsplit
from urllib.request import url2pathname

import pyarrow as pa

from everselect.addresses import url_parts
from everselect.errors import InputError
from everselect.io.names import default_name, distinct_names
from everselect.io.tables.columnar import TypedParts, read_arrow
from everselect.io.tables.records import copy_rows

_EXAMPLES = "such as sqlite:///plant.db or postgresql://user:password@host/plant"
_QUOTED_OR_COMMENT = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|(\$\w*\$).*?\1|--[^\n]*|/\*.*?\*/""", re.DOTALL)
# Some databases have no read-only mode and commit these by themselves, and the last ones would end a read-only mode.
_WRITING = re.compile(
    r"(?i)(?:^|;)\s*(alter|attach|copy|create|delete|drop|grant|insert|merge|rename|replace|revoke|truncate|update"
    r"|vacuum|abort|commit|end|rollback)\b"
)
_READ_ONLY = {"sqlite": "pragma query_only = on", "postgresql": "set transaction read only"}
# PostgreSQL's types that the driver would give in another form than psql shows, such as money in cents.
_CASTS = {
    "float4": "{cell}::text::float8",
    "interval": "extract(epoch from {cell})::float8",
    "money": "{cell}::numeric::float8",
    "numeric": "replace({cell}::text, '.', '{decimal}')",
    **dict.fromkeys(["json", "jsonb", "record"], "convert_to({cell}::text, 'UTF8')"),
}


def read_query(address: str | Path, name: str, query: str | None, folder: Path, decimal: str) -> TypedParts:
    """Run the query once, on the database at a URL or in a SQLite file."""
    if not query or not query.strip():
        raise InputError(f"{name} is a database. Say which rows to read, as in --query 'select * from readings'.")
    bare = _QUOTED_OR_COMMENT.sub(lambda found: (" " if found[0][0] in "-/" else "_") * len(found[0]), query)
    if writing := _WRITING.search(bare):
        raise InputError(f"{name} cannot be queried with {writing[1]!r}, since it is only read. Give a select.")
    url = address if isinstance(address, Path) else plain_url(address, name)
    scheme, _, rest = str(url).partition("://")
    try:
        if scheme in ("postgres", "postgresql", "postgresql+pg8000"):  # pg8000 would disregard PGSSLMODE.
            statement = query[: len(bare.rstrip("; \t\r\n"))]
            return _read_postgres(f"postgresql://{rest}", name, statement, folder, decimal)
        return _read_other(url, name, query, folder, decimal)
    except ImportError as error:
        extra = 'pip install ".[postgres]", in a clone of everselect' if "adbc" in str(error.name) else "pip"
        raise InputError(f"{name} needs the driver {error.name}. Install it with {extra}.") from None
    except (InputError, MemoryError):
        raise
    except Exception as error:  # Each driver has exception types of its own.
        raise InputError(f"{name} cannot be queried ({_cause(error, rest)}). Check the URL and --query.") from None


def plain_url(address: str, name: str) -> str:
    """Spell a URL so that every driver finds in it the user, the password and the host that messages go by."""
    if not (parts := url_parts(address)):
        raise InputError(
            f"{name} is not a URL {_EXAMPLES}, or can be read in two ways. "
            "In a password or a setting, write @ as %40, / as %2F and ? as %3F."
        )
    user, password = (quote(unquote(text), safe="") for text in (parts["user"], parts["password"][1:]))
    login = f"{user}:{password}@" if password else f"{user}@" if user else ""
    return f"{parts['scheme']}://{login}{parts['hosts']}{parts['path'] or '/'}{parts['settings']}"


def _read_postgres(url: str, name: str, query: str, folder: Path, decimal: str) -> TypedParts:
    from adbc_driver_postgresql import dbapi

    with dbapi.connect(url) as connection, connection.cursor() as cursor:
        cursor.execute(_READ_ONLY["postgresql"])
        fields = list(cursor.adbc_execute_schema(query))
        aliases = [f"c{position}" for position in range(len(fields))]
        cells = [_cast(field).format(cell=alias, decimal=decimal) for field, alias in zip(fields, aliases, strict=True)]
        cursor.execute(f"select {', '.join(cells)} from ({query}) as result({', '.join(aliases)})")
        batches = cursor.fetch_record_batch()
        schema = pa.schema(zip([field.name for field in fields], batches.schema.types, strict=True))
        with pa.ipc.new_stream(folder / "rows", schema, options=pa.ipc.IpcWriteOptions(compression="lz4")) as copy:
            for batch in batches:
                copy.write_batch(pa.record_batch(batch.columns, schema=schema))
    return read_arrow(folder / "rows", name, decimal)


def _cast(field: Any) -> str:
    """Return the SQL that gives a column's values. Of a type that it does not know, the driver gives raw bytes."""
    stored = (field.metadata or {}).get(b"POSTGRESQL:type", b"").decode()
    return _CASTS.get(stored, "{cell}::text" if isinstance(field.type, pa.OpaqueType) else "{cell}")


def _read_other(address: str | Path, name: str, query: str, folder: Path, decimal: str) -> TypedParts:
    import sqlalchemy as sa

    url = sa.URL.create("sqlite", database=str(address)) if isinstance(address, Path) else sa.make_url(address)
    if url.get_backend_name() == "sqlite":
        path = url.database or ""
        path = url2pathname(urlsplit(path).path) if path.startswith("file:") and "uri" in url.query else path
        if not Path(path).is_file():
            raise InputError(
                f"{name}: there is no such file. Its path follows sqlite:///, so a full one makes four slashes."
            )
        url = url.set(database=f"file:{quote(path)}").update_query_dict({"mode": "ro", "uri": "true"})
    with sa.create_engine(url, poolclass=sa.NullPool).connect() as connection:
        if connection.dialect.name in _READ_ONLY:
            connection.exec_driver_sql(_READ_ONLY[connection.dialect.name])
        result = connection.execution_options(yield_per=2_000, no_parameters=True).exec_driver_sql(query)
        names = distinct_names(name, [key or default_name(p) for p, key in enumerate(result.keys())], None)
        rows = ((number, dict(zip(names, cells, strict=True))) for number, cells in enumerate(result, 1))
        return copy_rows(rows, folder, name, "row", decimal)


def _cause(error: Exception, address: str) -> str:
    """Return the driver's own words, without the password, nor any piece of the settings from a secret one on."""
    text = str(getattr(error, "orig", None) or error).strip().partition("\n")[0]
    text = re.sub(r"^([A-Z_]+: )?(\[libpq\] )?(.*?ERROR: +|Failed to connect: )?", "", text)
    secrets = re.findall(r"(?is)^[^:@/]*:([^@/]*)@|(?:pass|pwd|secret|token|key|odbc_connect)\w*=(.*)", address)
    pieces = {piece for found in secrets for piece in re.split("[&=]", "".join(found))}
    for piece in sorted(filter(None, {*pieces, *map(unquote, pieces)}), key=len, reverse=True):
        text = re.sub(rf"(?<!\w){re.escape(piece)}(?!\w)", "***", text)
    return text
