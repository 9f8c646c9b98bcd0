"""The manual's commands and code, run on a copy of this build that has been installed and then moved."""

import json
import os
import re
import shlex
import shutil
import tempfile
import unittest
from pathlib import Path

from pages import BLOCK, ROOT, Shell, follow

BUILD = Path(os.environ["KVM_BUILD_ROOT"])
PAGES = "tutorial", "language", "library", "shaders", "commands", "python", "embedding", "executors", "sums", "extending"
PAGES += ("checking", "gradients", "derivatives", "python-kernels")
# The walk's own figure, 0.33095, takes long under a sanitizer. Of the 36 walks of two steps, 6 return.
SHORT_WALK = "sed 's/steps: u32 = 1000,/steps: u32 = 2,/' examples/walk.kasm >walk.kasm"


def temporary_folder(add_cleanup):
    folder = tempfile.TemporaryDirectory()
    add_cleanup(folder.cleanup)
    return Path(folder.name)


def write_script(path, text):
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)


class Installed(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        top = temporary_folder(cls.addClassCleanup)
        environment = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}
        Shell(top, environment).output(f"meson install -C {shlex.quote(str(BUILD))} --no-rebuild --destdir {top}/stage")
        cls.prefix = next(top.rglob("bin/kvm")).parents[1].rename(top / "moved")
        packages = next(top.rglob("py.typed")).parents[1]
        libraries = next(top.rglob("libkvmrt.so")).parent

        # The reader's own compiler and Python, with this build's sanitizers.
        tools = top / "tools"
        tools.mkdir()
        compiler = f'{os.environ["KVM_CC"]} -Wall -Wextra -Werror "$@" -Wl,-rpath,{libraries}'
        write_script(tools / "cc", f"PATH={shlex.quote(environment['PATH'])} exec {compiler}")
        launcher = (BUILD / "tools/python/python").read_text().replace(str(BUILD / "tools/python"), str(packages))
        write_script(tools / "python3", launcher)
        cls.environment = environment | {
            "PATH": f"{cls.prefix}/bin:{tools}:{environment['PATH']}",
            "PKG_CONFIG_PATH": str(libraries / "pkgconfig"),
            "KVM_DEVICE": "cpu",
        }

    def shell(self):
        folder = temporary_folder(self.addCleanup)
        shutil.copytree(ROOT / "examples", folder / "examples")
        return Shell(folder, self.environment)

    def test_each_page(self):
        for page in "README.md", *(f"docs/{name}.md" for name in PAGES):
            with self.subTest(page):
                self.assertGreater(follow(page, self.shell()), 0)

    def test_a_page_that_is_wrong_fails(self):
        shell = self.shell()
        for block in (
            "console\n$ echo 1\n2",
            "console\n$ false",
            "sh\nfalse\ntrue",
            "kasm\nfrob",
            "pycon\n>>> 1\n2",
        ):
            (shell.folder / "page.md").write_text(f"```{block}\n```\n")
            self.assertRaises(AssertionError, follow, shell.folder / "page.md", shell)

    def test_each_way_in_runs_the_walk(self):
        shell = self.shell()
        shell.output(f"{SHORT_WALK}; kasm walk.kasm")
        shell.output("cc examples/embedding/run.c -o run $(pkg-config --cflags --libs kvmrt)")
        for command in "kvm walk.kbc", "./run walk.kbc", "python3 -c 'import kvmrt; kvmrt.load(\"walk.kbc\").main()'":
            self.assertAlmostEqual(float(shell.output(command)), 1 / 6, delta=0.0015)  # four standard deviations

    def test_python_maps_nothing_of_the_build_and_finds_the_compiler(self):
        script = 'import kvmrt; kvmrt.load("examples/shaders/saxpy.comp"); print(open("/proc/self/maps").read())'
        shell = self.shell()
        maps = shell.output(f"python3 -c '{script}'")
        self.assertNotIn(str(BUILD), maps)
        for name in "libkvmrt.so", "kvmrt-glsl.so":
            self.assertRegex(maps, f"{self.prefix}/.*/{name}")
        described = shell.output("python3 -c 'import kvmrt; print(kvmrt.devices()[0].description)'")
        self.assertIn(described, shell.output("kvm devices"))

    def test_man_pages_list_the_options_of_their_programs(self):
        for program in "kvm", "kasm":
            page = (self.prefix / f"share/man/man1/{program}.1").read_text().replace("\\-", "-")
            options = [set(re.findall(r"--[a-z-]+", text)) for text in (page, self.shell().output(f"{program} --help"))]
            self.assertEqual(*options)

    def test_completion(self):
        shell = self.shell()
        write_script(shell.folder / "gpus", "printf '%s x\\n' cpu cuda:0 cuda:1 cuda:10 vulkan:2")
        for line, expected in (
            ("kvm --th", "--threads"),
            ("kasm --d", "--define --depfile --disassemble"),
            ("kvm ca", "cache"),
            ("kvm cache c", "clear"),
            ("kvm --device = cp", "cpu"),
            ("./gpus --device cuda :", "0 1 10"),
            ("./gpus --device = cuda : 1", "1 10"),
            ("kvm examples/walk.kasm --entry ''", "walk main"),
            ("kvm x = examples/wal", "examples/walk.kasm"),
            ("kasm -I examples/emb", "examples/embedding"),
        ):
            found = shell.output(f"""
                source {self.prefix}/share/bash-completion/completions/{"kasm" if line.startswith("kasm") else "kvm"}
                COMP_WORDS=({line}); COMP_CWORD=$((${{#COMP_WORDS[@]}} - 1))
                set +e; _kvmrt "${{COMP_WORDS[0]}}" "${{COMP_WORDS[-1]}}" "${{COMP_WORDS[-2]}}"
                echo "${{COMPREPLY[@]}}"
            """)
            self.assertEqual(found.strip(), expected, line)


class Links(unittest.TestCase):
    def test_each_leads_to_a_file_and_a_heading(self):
        for page in *ROOT.glob("*.md"), *ROOT.glob("docs/*.md"), *ROOT.glob("examples/**/*.md"):
            prose = re.sub(r"`[^`\n]*`", "", BLOCK.sub("", page.read_text()))
            for path, anchor in re.findall(r"\]\(([^)#:]*)#?([^):]*)\)", prose):
                with self.subTest(f"{page.name}: {path}#{anchor}"):
                    target = page.parent / path if path else page
                    self.assertTrue(target.exists())
                    if anchor:
                        headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                        self.assertIn(anchor, [re.sub(r"[^\w -]", "", text).replace(" ", "-") for text in headings])


@unittest.skipIf("-fsanitize" in os.environ["KVM_CC"], "nothing here is built")
class OtherBuilds(unittest.TestCase):
    """These only configure. `./dev packages` builds them too."""

    def setUp(self):
        self.shell = Shell(temporary_folder(self.addCleanup), os.environ)

    def test_a_wheel_holds_the_package_and_nothing_else(self):
        self.shell.output(f"meson setup -Dwheel=true build {shlex.quote(str(ROOT))}")
        installed = json.loads(self.shell.output("meson introspect --installed build")).values()
        package = next(Path(path).parent for path in installed if path.endswith("py.typed"))
        self.assertEqual([path for path in installed if package not in Path(path).parents], [])
        sources = {path.name for path in (ROOT / "tools/python/kvmrt").glob("*.py*")}
        self.assertLessEqual(sources, {Path(path).name for path in installed})

    def test_a_build_that_lacks_something_names_the_package(self):
        setup = f"meson setup -Dwheel=true -Dglsl=disabled -Dllvm=disabled build {shlex.quote(str(ROOT))}"
        for lack, packages in (
            ("CC=false", "gcc libc6-dev"),
            ("PKG_CONFIG_LIBDIR=/none PKG_CONFIG_PATH= CMAKE=false", "libuv1-dev libxxhash-dev libpng-dev"),
        ):
            status, printed = self.shell.run(f"rm -rf build; env {lack} {setup}")
            self.assertTrue(status and f"apt-get install {packages}" in printed, printed)

    def test_the_subproject_that_the_manual_shows(self):
        files = {name: text for _, name, text in BLOCK.findall((ROOT / "docs/install.md").read_text())}
        (self.shell.folder / "meson.build").write_text(files["meson.build"])
        for name in "embedding/run.c", "walk.kasm":
            shutil.copy(ROOT / "examples" / name, self.shell.folder)
        (self.shell.folder / "subprojects").mkdir()
        (self.shell.folder / "subprojects/kvmrt").symlink_to(ROOT)
        self.shell.output("meson setup build")
        self.assertEqual(json.loads(self.shell.output("meson introspect --tests build")), [])


if __name__ == "__main__":
    unittest.main()
