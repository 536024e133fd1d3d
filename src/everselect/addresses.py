"""A database's URL, kept apart from the form of it that may be shown or saved."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path

_SCHEME = r"[A-Za-z][\w+]+"
_HOST = r"(?:\[[\w:.%]+\]|[\w.%\\-]*)(?::\d*)?"
_PARTS = re.compile(
    rf"""(?P<scheme>{_SCHEME})://
    (?:(?P<user>[^:/?;&=]*)(?P<password>:(?!\d*(?:,[\w.:,-]*)?[/?])[^@]*)?@)?  # host:5432/ has no password.
    (?P<hosts>{_HOST}(?:,{_HOST})*)
    (?P<path>/[^?]*)?
    (?P<settings>\?.*)?""",
    re.VERBOSE | re.DOTALL,
)


class Address(str):
    """A URL that reads as its form without secrets, so that no message can give them away."""

    url: str

    def __new__(cls, url: str) -> Address:
        address = super().__new__(cls, shown(url))
        address.url = url
        return address


def is_url(text: object) -> bool:
    return isinstance(text, str) and bool(re.match(f"{_SCHEME}://", text))


def url_parts(url: str) -> dict[str, str] | None:
    """Split a URL, or return None if it can be read in two ways, as when a password holds an unescaped ``@``."""
    if not (found := _PARTS.fullmatch(url)):
        return None
    parts, rest = found.groupdict(""), url.partition("://")[2]
    names_a_server = not rest.startswith("/")
    may_end_a_password = "@" in parts["settings"] and ":" in rest.rpartition("@")[0]
    return None if names_a_server and (may_end_a_password or {"@", "="} & set(parts["path"])) else parts


def shown(path: str) -> str:
    """Return a file's path as it is, and of a URL only the scheme, the user, the host and the database."""
    if not is_url(path):
        return path
    if not (parts := url_parts(path)):
        return f"{path.partition(':')[0]}://***"
    login = parts["user"] + ":***" * bool(parts["password"])
    database = re.split("[;&]", parts["path"])[0]
    return f"{parts['scheme']}://{login}{'@' * bool(login)}{parts['hosts']}{database}"


def without_secrets(message: str, arguments: Iterable[str]) -> str:
    """Mask the URLs among a command's arguments in a message, which may quote one or take it for a path."""
    for found in filter(None, (re.search(f"({_SCHEME}):/+(.+)", argument, re.DOTALL) for argument in arguments)):
        url, masked = found[0], shown(found[0] if is_url(found[0]) else f"{found[1]}://{found[2]}")
        forms = [url, repr(url)[1:-1], str(Path(url)), str(Path(url).parent)]
        if re.search("[:?;&=]", found[2]):
            # One pass, and the masked form among the choices, so that no form is found inside another.
            longest_first = sorted({masked, *(form for form in forms if "/" in form)}, key=len, reverse=True)
            message = masked.join(re.split("|".join(map(re.escape, longest_first)), message))
    return message
