"""Follows docs/install.md in a clone of the last commit, with an empty home. It makes four whole builds."""

import os
import re
import shlex
import subprocess
import sys
import tempfile
from pathlib import Path

from pages import ROOT, Shell, follow

# Needing neither a fallback nor a setting shows that the wheel finds both of its helpers.
HELPERS = """
import kvmrt
kvmrt.load("examples/shaders/saxpy.comp")
kvmrt.load("examples/walk.kasm", device="cpu:native").main()
"""
MOST_WHEEL_BYTES = 60_000_000
C_LIBRARY = re.compile(r"(lib(c|m|dl|rt|pthread)|ld-linux.*)\.so\.\d+")


def check_wheel(wheel, package):
    """It is small, and each of its programs and libraries needs only the others and the C library."""
    assert wheel.stat().st_size < MOST_WHEEL_BYTES, wheel.stat().st_size
    binaries = [path for path in package.rglob("*") if path.is_file() and path.read_bytes().startswith(b"\x7fELF")]
    assert {"kvm", "kasm", "kvmrt-native", "kvmrt-glsl.so"} <= {path.name for path in binaries}, binaries
    for path in binaries:
        listing = subprocess.run(["readelf", "--dynamic", path], capture_output=True, text=True, check=True).stdout
        for name in re.findall(r"\(NEEDED\).*\[(.*)\]", listing):
            assert C_LIBRARY.fullmatch(name) or (package / "helpers" / name).exists(), f"{path.name} needs {name}"


class Narrator(Shell):
    def run(self, command):
        print("$", command.strip().replace("\n", "\n$ "), flush=True)
        return super().run(command)


def main():
    # pip and ccache keep the user's settings and caches.
    os.environ.setdefault("XDG_CONFIG_HOME", str(Path.home() / ".config"))
    os.environ.setdefault("XDG_CACHE_HOME", str(Path.home() / ".cache"))
    with tempfile.TemporaryDirectory() as home:
        path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
        shell = Narrator(home, {**os.environ, "HOME": home, "PATH": path, "KVM_CACHE_DIR": f"{home}/kernels"})
        shell.output(f"git clone --quiet {shlex.quote(str(ROOT))} checkout && cd checkout")
        follow("docs/install.md", shell)
        printed = shell.output(f"cd ~/checkout && ~/venv/bin/python -c '{HELPERS}'")
        assert printed == "0.33095\n", printed
        check_wheel(next(Path(home).glob("checkout/build/wheels/*.whl")), next(Path(home).glob("venv/lib/*/*/kvmrt")))
    print("each way to install works")


if __name__ == "__main__":
    main()
