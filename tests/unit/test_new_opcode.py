"""A new row in ops.def must fail to compile wherever an instruction is given its meaning."""

import json
import os
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path

ROOT = Path(os.environ["KVM_SOURCE_ROOT"])
BUILD = Path(os.environ["KVM_BUILD_ROOT"])
MUST_KNOW = [
    "bytecode/check.c",
    "bytecode/eval.c",
    "exec_cpu/interp/emit_work.c",
    "exec_cpu/native/compiler/flow.c",
    "exec_cpu/native/compiler/operations.c",
    "exec_cuda/ptx/operations.c",
    "exec_vulkan/spirv/flow.c",
    "vm/host/interpret.c",
]


class NewOpcode(unittest.TestCase):
    def test_it_breaks_the_build_of_each_executor(self):
        commands = {(BUILD / c["file"]).resolve(): c["command"] for c in json.loads((BUILD / "compile_commands.json").read_text())}
        with tempfile.TemporaryDirectory() as folder:
            table = Path(folder, "kvmrt/ops.def")
            table.parent.mkdir()
            rows = (ROOT / "bytecode/include/kvmrt/ops.def").read_text()
            table.write_text(rows + 'KVM_OP(DUMMY, 0xef, "dummy", "T:T", NUMBER, PURE)\n')
            for name in MUST_KNOW:
                self.assertTrue((ROOT / name).exists(), name)
                if (ROOT / name).resolve() not in commands:
                    continue  # An option has left this executor out.
                with self.subTest(name):
                    words = shlex.split(commands[(ROOT / name).resolve()])
                    flags = next(k for k, word in enumerate(words) if word.startswith("-"))
                    command = [*words[:flags], "-I" + folder, *words[flags : words.index("-MD")], "-fsyntax-only", words[-1]]
                    done = subprocess.run(command, cwd=BUILD, capture_output=True, text=True, check=False)
                    self.assertNotEqual(done.returncode, 0)
                    self.assertRegex(done.stderr, "BC_DUMMY.* not handled in switch")


if __name__ == "__main__":
    unittest.main()
