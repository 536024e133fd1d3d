"""How a run ends: one clean message, a status that says why, and one document if `--json` was given."""

import io
import json
import os
import signal
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from itertools import takewhile
from typing import Any, NoReturn, TextIO, cast

import click

from everselect.addresses import without_secrets
from everselect.cli.console import Run, note, warn
from everselect.errors import EverselectWarning, InputError, on_compiling
from everselect.wording import in_flags

REFUSED = 1
ALERT = 3
SAVED_BUT_FAILED = 4
INTERRUPTED = 130
BROKEN_PIPE = 141


class GuardedGroup(click.Group):
    """A group under which a command may simply raise `InputError` or `OSError`, and warn with `warnings.warn`."""

    def main(self, args: Sequence[str] | None = None, *rest: Any, **extra: Any) -> NoReturn:
        run, arguments = Run(), sys.argv[1:] if args is None else args
        extra |= {"standalone_mode": False, "obj": run}

        def fail(message: str, status: int, reword: Callable[[str], str] = str) -> int:
            message = reword(without_secrets(message, arguments))  # of a URL that was given in the wrong place
            if run.saved:
                message += f" The change to {run.kb} was saved before that, so do not repeat the command."
            with _abandoning(sys.stderr):
                note(f"Error: {message}", "red")
            with _abandoning(sys.stdout):
                if "--json" in takewhile("--".__ne__, arguments):
                    print(json.dumps({"ok": False, "error": message, "warnings": run.warnings}, indent=2))
                sys.stdout.flush()
            return SAVED_BUT_FAILED if run.saved and status == REFUSED else status

        if isinstance(sys.stdout, io.TextIOWrapper):
            if isinstance(sys.stdout.buffer, io.RawIOBase):  # Unbuffered, Python drops the rest of a partial write.
                sys.stdout = os.fdopen(sys.stdout.fileno(), "w", encoding=sys.stdout.encoding, closefd=False)
            cast(io.TextIOWrapper, sys.stdout).reconfigure(errors="backslashreplace")
        try:
            with _stopping_cleanly():
                ending = super().main(args, *rest, **extra)
                sys.stdout.flush()
            status = ending if isinstance(ending, int) else run.status  # click returns the status of an early exit.
        except click.exceptions.NoArgsIsHelpError as error:
            error.show()
            status = error.exit_code
        except click.ClickException as error:
            if isinstance(error, click.UsageError) and error.ctx:
                note(" ".join(error.ctx.get_usage().split()))
                note(f"Try '{error.ctx.command_path} --help' for help.")
            status = fail(error.format_message(), error.exit_code, lambda message: " ".join(message.split()))
        except click.Abort:
            status = fail("Interrupted.", INTERRUPTED)
        except InputError as error:
            status = fail(str(error), REFUSED, in_flags)
        except OSError as error:
            status = fail(f"{error.filename}: {error.strerror}." if error.filename else f"{error}.", REFUSED)
        except MemoryError:
            status = fail("Out of memory. Split the table, or start with a smaller --sample-size.", REFUSED)
        except Exception as error:
            fail(f"A fault in everselect itself: {error!r}. Please report it with the traceback.", REFUSED)
            raise
        sys.exit(status)

    def invoke(self, ctx: click.Context) -> Any:
        on_compiling.append(_announce_compiling)
        ctx.call_on_close(on_compiling.clear)
        with warnings.catch_warnings():
            warnings.simplefilter("always", EverselectWarning)
            warnings.showwarning = _show_warning
            try:
                return super().invoke(ctx)
            except BrokenPipeError:  # The reader has seen enough.
                _abandon(sys.stdout)
                ctx.exit(BROKEN_PIPE)
            except EOFError as error:  # click would take it for Ctrl-D at a prompt.
                raise RuntimeError(repr(error)) from error


def _announce_compiling() -> None:
    note("Compiling the numerical code for this machine. That takes a few seconds, and later runs reuse it.")


def _abandon(stream: TextIO) -> None:
    """Keep Python from complaining at exit about what it could not write."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


@contextmanager
def _abandoning(stream: TextIO) -> Iterator[None]:
    try:
        yield
    except OSError:
        _abandon(stream)


def _show_warning(message: Warning | str, category: type[Warning], *_: Any, **__: Any) -> None:
    if issubclass(category, EverselectWarning) and click.get_current_context(silent=True):
        warn(str(message))
    else:
        note(f"{category.__name__}: {message}")


@contextmanager
def _stopping_cleanly() -> Iterator[None]:
    """Treat a polite kill like Ctrl-C, so that unfinished files are removed."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    before = signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, before)
