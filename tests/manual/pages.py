"""Does what a page of the manual shows, as a reader would. docs/testing.md lists the kinds of block."""

import re
import subprocess
import tempfile
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
BLOCK = re.compile(r"^```(\w*) ?(\S*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
DOCTEST = "import doctest, sys; sys.exit(doctest.testfile(sys.argv[1], module_relative=False).failed)"


class Shell:
    """Keeps its variables and its folder from one command to the next."""

    def __init__(self, folder, environment):
        self.environment = {**environment, "PWD": str(folder)}

    @property
    def folder(self):
        return Path(self.environment["PWD"])

    def run(self, command):
        """Gives the exit status, and all that it printed."""
        with tempfile.NamedTemporaryFile() as state:
            done = subprocess.run(
                ["bash", "-eo", "pipefail", "-c", f"trap 'env -0 >{state.name}' EXIT\n{command}"],
                cwd=self.folder,
                env=self.environment,
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
                check=False,
            )
            self.environment = dict(pair.split("=", 1) for pair in Path(state.name).read_text().split("\0") if pair)
        return done.returncode, done.stdout

    def output(self, command):
        status, text = self.run(command)
        if status:
            raise AssertionError(f"$ {command}\n{text}exit status {status}")
        return text


def follow_transcript(shell, text):
    for step in re.split(r"^\$ ", text, flags=re.MULTILINE)[1:]:
        command, shown = re.split(r"(?<!\\)\n", step, maxsplit=1)
        status, printed = shell.run(command)
        matches = re.fullmatch(".*".join(map(re.escape, shown.split("..."))), printed, re.DOTALL)
        if not matches or bool(status) != ("error: " in shown):
            raise AssertionError(f"$ {command}\n{printed}exit status {status}, but the page shows:\n{shown}")


def follow(page, shell):
    """Gives the number of blocks that it ran."""
    count, session = 0, ""
    for language, name, text in BLOCK.findall((ROOT / page).read_text()):
        if name:
            (shell.folder / name).write_text(text)
        elif language == "kasm":
            (shell.folder / "shown.kasm").write_text(text)
            shell.output("kasm shown.kasm")
        elif language == "console":
            follow_transcript(shell, text)
        elif language == "sh" and "./dev" not in text:
            shell.output(text)
        elif language == "pycon":
            session += text + "\n"
        else:
            continue
        count += not name
    if session:
        (shell.folder / "session.txt").write_text(session)
        shell.output(f"python3 -c '{DOCTEST}' session.txt")
    return count
