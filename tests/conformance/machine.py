"""Runs a program on one configuration of kvm: a device and the environment that tunes it."""

import json
import os
import subprocess
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from .case import Outcome, decode
from .resident import resident_for

DEVICE_ABSENT = 3
TIMED_OUT = 124
SKIPPED = 77
CUT_SHORT = 75
PROBE = "kernel k()\nend\n\nhost main()\n    launch k() threads 1\nend\n"


def split_assembler_options(args: Sequence[str]) -> tuple[list[str], list[str]]:
    """Parts the -D and -I options, which belong to whoever reads the source, from the rest."""
    options: list[str] = []
    rest: list[str] = []
    wants_value = False
    for arg in args:
        (options if wants_value or arg.startswith(("-D", "-I")) else rest).append(arg)
        wants_value = arg in ("-D", "-I")
    return options, rest


@dataclass(frozen=True)
class Machine:
    kvm: Path
    device: str
    timeout: float
    kasm: Path | None = None  # if given, a source goes through a .kbc file
    environment: Mapping[str, str] = field(default_factory=dict)

    def run(self, source: Path, args: Sequence[str] = ()) -> Outcome:
        """Runs in the source's folder, so that no part of its path can satisfy an expectation."""
        device = ["--device", self.device]
        if self.kasm is None or source.suffix == ".kbc":
            return self._execute(self.kvm, [source.name, *args, *device], source.parent)
        options, rest = split_assembler_options(args)
        with tempfile.TemporaryDirectory() as scratch:
            module = str(Path(scratch, "module.kbc"))
            assembled = self._execute(self.kasm, [source.name, *options, "-o", module], source.parent)
            if assembled.status != 0:
                return assembled
            ran = self._execute(self.kvm, [module, *rest, *device], source.parent)
            return Outcome(ran.status, assembled.stdout + ran.stdout, assembled.stderr + ran.stderr)

    def run_text(self, text: str) -> Outcome:
        with tempfile.TemporaryDirectory() as scratch:
            source = Path(scratch, "program.kasm")
            source.write_text(text, encoding="utf-8")
            return self.run(source)

    def why_absent(self) -> str | None:
        """What kvm says of a device that is not there; None for one that is, even if broken."""
        outcome = self.run_text(PROBE)
        return outcome.stderr.strip() if outcome.status == DEVICE_ABSENT else None

    def flushed_types(self) -> set[str]:
        """The float types whose subnormals `kvm devices` says that this device flushes."""
        listing = self._execute(self.kvm, ["devices", "--json"], Path.cwd())
        devices = json.loads(listing.stdout)["devices"] if listing.status == 0 else []
        found = next((device for device in devices if device["name"] in (self.device, f"{self.device}:0")), {})
        return {type_ for type_ in ("f32", "f64") if found.get(f"flushes_{type_}_subnormals")}

    def _execute(self, program: Path, args: list[str], folder: Path) -> Outcome:
        """With KVM_TEST_RESIDENT=PROGRAM, that program stands in for kvm on every device but the CPU."""
        resident = os.environ.get("KVM_TEST_RESIDENT")
        try:
            if resident and program == self.kvm and not self.device.startswith("cpu"):
                return resident_for(Path(resident), self.device, self.environment).run(args, folder, self.timeout)
            done = subprocess.run(
                [program.absolute(), *args],
                cwd=folder,
                env={**os.environ, **self.environment},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=self.timeout,
                check=False,
            )
        except (subprocess.TimeoutExpired, TimeoutError):
            return Outcome(TIMED_OUT, "", f"timed out after {self.timeout:g} seconds")
        return Outcome(done.returncode, decode(done.stdout), decode(done.stderr))
