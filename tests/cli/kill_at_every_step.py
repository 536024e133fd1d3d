"""Run a command line again and again on copies of plant.kb, killing it one step later each time.

Every run gets a numbered folder. The last but one is not killed, and the last dies in the middle of a write.
"""

import os
import resource
import shutil
import signal
import sys
from itertools import count
from pathlib import Path

import everselect.selector  # noqa: F401  Imported once, and not in every run.
from everselect.cli import main

_STEPS = {"open", "fcntl.flock", "os.chown", "os.chmod", "os.rename", "os.remove"}


def die_at(step):
    steps = count()

    def hook(event, arguments):
        ours = event != "open" or "plant.kb" in str(arguments[0])
        if event in _STEPS and ours and next(steps) == step:
            os.kill(os.getpid(), signal.SIGKILL)

    sys.addaudithook(hook)


def die_writing(_):
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_FSIZE, (5000, 5000))


def is_killed(number, prepare):
    Path(str(number)).mkdir()
    shutil.copy("plant.kb", str(number))
    if child := os.fork():
        return os.WIFSIGNALED(os.waitpid(child, 0)[1])
    os.chdir(str(number))
    prepare(number)
    try:
        main()
    finally:
        os._exit(0)


survivor = next(step for step in count() if not is_killed(step, die_at))
assert is_killed(survivor + 1, die_writing)
