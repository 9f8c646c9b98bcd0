"""The commands that pip installs. Each becomes the program of its name, which a wheel has in this folder."""

import os
import signal
import sys
from typing import NoReturn


def _become(name: str) -> NoReturn:
    for ignored_by_python in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execv(os.path.join(os.path.dirname(__file__), name), [name, *sys.argv[1:]])


def kvm() -> NoReturn:
    _become("kvm")


def kasm() -> NoReturn:
    _become("kasm")
