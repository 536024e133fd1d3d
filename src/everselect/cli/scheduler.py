"""Choosing the backend by `--scheduler`. Dask is imported only if that is given."""

from __future__ import annotations

from contextlib import AbstractContextManager, nullcontext

from everselect.cli.backend import Backend
from everselect.errors import InputError


def open_backend(scheduler: str | None) -> AbstractContextManager[Backend]:
    if scheduler is None:
        return nullcontext(Backend())
    try:
        from everselect.cli.cluster import connect
    except ImportError as error:
        raise InputError(
            f'--scheduler needs Dask ({error}). Install it with: pip install ".[dask]", in a clone of everselect.'
        ) from None
    return connect(scheduler)
