"""A database's URL, kept apart from the form of it that may be shown or saved."""

from __future__ import annotations

import re

_URL = re.compile(r"[A-Za-z][\w+]+://")
# Up to the last @, since people paste passwords without escaping them. Settings after ? may hold one too.
_SECRETS = re.compile(r"([A-Za-z][\w+]+://?[^:/\s]*):(?!\*\*\*@).*@")
_SETTINGS = re.compile(r"([A-Za-z][\w+]+://?[^?\s]*)\?\S*")


class Address(str):
    """A URL that reads as its form without secrets, so that no message can give them away."""

    url: str

    def __new__(cls, url: str) -> Address:
        address = super().__new__(cls, without_secrets(url))
        address.url = url
        return address


def is_url(text: object) -> bool:
    return isinstance(text, str) and bool(_URL.match(text))


def without_secrets(text: str) -> str:
    """Take the password and the settings out of any URL in a text."""
    return _SETTINGS.sub(r"\1", _SECRETS.sub(r"\1:***@", text))


def shown(path: str) -> str:
    return without_secrets(path) if is_url(path) else path
