"""Runs programs under the race check."""

from collections.abc import Sequence
from pathlib import Path

from conformance.case import Outcome
from conformance.machine import Machine


class Checking(Machine):
    def run(self, source: Path, args: Sequence[str] = ()) -> Outcome:
        return super().run(source, [*args, "--check=races"])
