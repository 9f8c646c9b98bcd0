"""Follows docs/install.md in a clone of the last commit, with an empty home. It makes four whole builds."""

import os
import shlex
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
    print("each way to install works")


if __name__ == "__main__":
    main()
