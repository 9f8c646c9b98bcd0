"""Runs kvm's command lines in processes that keep their device open; see tests/bundle/resident.c."""

import atexit
import os
import socket
import subprocess
import tempfile
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import IO

from .case import Outcome, decode

# After these, the process may hold a lost device, which a driver can remember until the process ends.
DEVICE_FAILED = 3


def take(file: IO[bytes]) -> str:
    """The child shares the file's position."""
    file.seek(0)
    text = decode(file.read())
    file.seek(0)
    file.truncate()
    return text


class Resident:
    def __init__(self, program: Path, device: str, environment: Mapping[str, str]) -> None:
        self.socket, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
        self.streams = [tempfile.TemporaryFile(buffering=0) for _ in range(2)]  # noqa: SIM115
        with theirs:
            self.child = subprocess.Popen(
                [program, device, str(theirs.fileno())],
                env={**os.environ, **environment},
                stdin=subprocess.DEVNULL,
                stdout=self.streams[0],
                stderr=self.streams[1],
                pass_fds=[theirs.fileno()],
            )
        atexit.register(self.close)

    def close(self) -> None:
        self.child.kill()
        self.child.wait()
        for resource in self.socket, *self.streams:
            resource.close()

    def run(self, args: Sequence[str], folder: Path, timeout: float) -> Outcome:
        """Raises TimeoutError. The process has ended after that, a crash, or a device's failure."""
        self.socket.settimeout(timeout)
        try:
            self.socket.send(b"".join(os.fsencode(word) + b"\0" for word in (folder.absolute(), *args)))
            answer = self.socket.recv(1)
        except ConnectionError:
            answer = b""
        except TimeoutError:
            self.close()
            raise
        outcome = Outcome(answer[0] if answer else self.child.wait(), *map(take, self.streams))
        if not answer or outcome.status == DEVICE_FAILED:
            self.close()
        return outcome


residents: dict[object, Resident] = {}


def resident_for(program: Path, device: str, environment: Mapping[str, str]) -> Resident:
    """Each thread of each process has its own."""
    key = (os.getpid(), threading.get_ident(), device, *environment.items())
    if key not in residents or residents[key].child.returncode is not None:
        residents[key] = Resident(program, device, environment)
    return residents[key]
