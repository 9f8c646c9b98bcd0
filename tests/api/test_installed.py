"""What a user of the installed library gets: its symbols, headers and pkg-config file, and the examples."""

import os
import shlex
import subprocess
import tempfile
import unittest
from pathlib import Path

EXAMPLES = Path(__file__).resolve().parents[2] / "examples"
HEADERS = "#include <kvmrt/kvm.h>\n#include <kvmrt/executor.h>\n#include <kvmrt/reader.h>\n#include <kvmrt/tape.h>\n"
STRICT = ["-Wall", "-Wextra", "-Wpedantic", "-Werror"]
SAXPY = """kernel saxpy(a: f32, x: in f32[], y: inout f32[])
    i = gid.x
    xi = load x[i]
    yi = load y[i]
    r = fma a, xi, yi
    store y[i], r
end
"""
CMAKE_PROJECT = """cmake_minimum_required(VERSION 3.20)
project(app C)
find_package(kvmrt 99 QUIET)
if(kvmrt_FOUND)
  message(FATAL_ERROR "found a version that does not exist")
endif()
find_package(kvmrt 0.1 REQUIRED)
add_executable(run ${RUN})
target_link_libraries(run kvmrt::kvmrt)
kvmrt_assemble(kernels main.kasm DEFINES B=10 INCLUDE_DIRS shared)
"""


class Installed(unittest.TestCase):
    @classmethod
    def setUpClass(cls):
        folder = tempfile.TemporaryDirectory()
        cls.addClassCleanup(folder.cleanup)
        cls.folder = Path(folder.name)
        root = cls.folder / "root"
        install = ["meson", "install", "-C", os.environ["KVM_BUILD_ROOT"], "--no-rebuild", "--destdir", root]
        subprocess.run(install, check=True, stdout=subprocess.DEVNULL)
        package = next(root.rglob("kvmrt.pc"))
        cls.libraries = package.parents[1]
        cls.prefix = next(root.rglob("include"), root).parent
        cls.cc = shlex.split(os.environ["KVM_CC"])
        cls.environment = {**os.environ, "PKG_CONFIG_PATH": str(package.parent), "LD_LIBRARY_PATH": str(cls.libraries)}
        assert "${pcfiledir}" in package.read_text(), "the build needs its default -Dpkgconfig.relocatable=true"

    def output(self, *command, status=0, **environment):
        done = subprocess.run(
            command,
            cwd=self.folder,
            env={**self.environment, **environment},
            capture_output=True,
            text=True,
            check=False,
        )
        self.assertEqual(done.returncode, status, done.stderr)
        return done.stderr if status else done.stdout

    def flags(self, *options):
        return shlex.split(self.output("pkg-config", "--cflags", *options, "kvmrt"))

    def test_both_libraries_export_the_api_and_nothing_else(self):
        headers = "".join(path.read_text() for path in (self.prefix / "include/kvmrt").glob("*.h"))
        declarations = [line for line in headers.splitlines() if line.startswith("KVM_API ")]
        api = {line.split("(")[0].split()[-1].lstrip("*") for line in declarations} - {"kvm_executor_entry"}
        for library, option in ("libkvmrt.so", "--dynamic"), ("libkvmrt.a", "--extern-only"):
            listing = self.output("nm", "--defined-only", option, self.libraries / library).splitlines()
            self.assertEqual({line.split()[2] for line in listing if len(line.split()) == 3}, api, library)

    def test_the_shared_library_has_a_soname(self):
        self.assertIn("[libkvmrt.so.0]", self.output("readelf", "--dynamic", self.libraries / "libkvmrt.so"))

    def test_the_headers_compile_beside_linux_kvm_h(self):
        (self.folder / "headers.c").write_text("#include <linux/kvm.h>\n" + HEADERS)
        self.output(*self.cc, "-std=c99", "-fsyntax-only", *STRICT, "headers.c", *self.flags())

    def test_the_headers_compile_as_cplusplus_with_c_linkage(self):
        (self.folder / "headers.cc").write_text(HEADERS + "int main() { return !kvm_version(); }\n")
        self.output("c++", "-std=c++11", "-c", *STRICT, "headers.cc", *self.flags())
        self.assertIn("kvm_version", self.output("nm", "--undefined-only", "headers.o").split())

    def test_the_first_program_links_shared_and_static(self):
        static = [str(self.libraries / "libkvmrt.a") if f == "-lkvmrt" else f for f in self.flags("--libs", "--static")]
        for flags in self.flags("--libs"), static:
            self.output(*self.cc, *STRICT, EXAMPLES / "embedding/first.c", "-o", "first", *flags)
            self.assertEqual(self.output("./first"), "12 24 36 48\n")

    def test_cmake_finds_the_package_and_follows_includes(self):
        project = self.folder / "a project"
        (project / "shared").mkdir(parents=True)
        (project / "CMakeLists.txt").write_text(CMAKE_PROJECT)
        (project / "main.kasm").write_text('const B = 0\ninclude "a.kasm"\nhost main()\nprint "{}", A + B\nend\n')
        included = project / "shared/a.kasm"
        included.write_text("const A = 1\n")
        settings = [f"-DCMAKE_PREFIX_PATH={self.prefix}", f"-DRUN={EXAMPLES / 'embedding/run.c'}"]
        self.output("cmake", "-G", "Ninja", "-S", project, "-B", "built", *settings, CC=shlex.join(self.cc))
        self.output("cmake", "--build", "built")
        self.assertEqual(self.output("built/run", "built/main.kbc"), "11\n")
        self.assertIn("no work to do", self.output("cmake", "--build", "built"))
        included.write_text("const A = 2\n")
        self.output("cmake", "--build", "built")
        self.assertEqual(self.output("built/run", "built/main.kbc"), "12\n")

    def test_the_event_loop_takes_every_completion(self):
        self.output(
            *self.cc, *STRICT, EXAMPLES / "embedding/event_loop.c", "-o", "loop", *self.flags("--libs", "libuv")
        )
        expected = [f"the squares below {n} add up to {(n - 1) * n * (2 * n - 1) // 6}" for n in (10, 1000, 100000)]
        self.assertCountEqual(self.output("./loop").splitlines(), expected)

    def test_the_moved_program_finds_the_compiler_if_there_is_one(self):
        has_compiler = any(self.prefix.rglob("kvmrt-native")) and " avx2 " in Path("/proc/cpuinfo").read_text()
        self.assertEqual("native code" in self.output(self.prefix / "bin/kvm", "devices"), has_compiler)

    def test_executors_are_found_on_the_path(self):
        plugins = self.folder / "plugins"
        plugins.mkdir()
        shared = [*self.cc, *STRICT, "-shared", "-fPIC", "-ffp-contract=off"]
        self.output(
            *shared, EXAMPLES / "executor/example.c", "-o", plugins / "example.so", *self.flags("--libs"), "-lm"
        )
        (self.folder / "newer.c").write_text(
            HEADERS + "static const kvm_executor table = {.version = 99};\n"
            "const kvm_executor *kvm_executor_entry(void) { return &table; }\n"
        )
        self.output(*shared, "newer.c", "-o", plugins / "newer.so", *self.flags())
        (plugins / "broken.so").write_text("no library")
        (self.folder / "saxpy.kasm").write_text(SAXPY)
        (self.folder / "divide.kasm").write_text(SAXPY.replace("fma a, xi, yi", "div xi, yi"))

        kvm = self.prefix / "bin/kvm"
        path = {"KVM_EXECUTOR_PATH": f"{self.folder / 'missing'}::{plugins}"}
        listing = self.output(kvm, "devices", **path)
        for text in "one thread at a time", "version 99", "broken.so":
            self.assertIn(text, listing)
        run = ["--device", "example", "--threads", "3", "a=2", "x=1,2,3", "y=10,20,30"]
        self.assertEqual(self.output(kvm, "saxpy.kasm", *run, **path), "y = [12.0, 24.0, 36.0]\n")
        self.assertIn("lacks 'div'", self.output(kvm, "divide.kasm", *run, status=3, **path))


if __name__ == "__main__":
    unittest.main()
