"""The command as a process of its own."""

import gc

from everselect.cli import main


def run() -> None:
    """A short run spends a sixth of its time looking for garbage among the libraries' objects, unless told not to."""
    gc.set_threshold(50_000)
    try:
        main(prog_name="everselect")
    finally:
        gc.freeze()  # Python would go through them all once more on its way out.


if __name__ == "__main__":
    run()
