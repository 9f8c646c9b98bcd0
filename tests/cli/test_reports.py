"""What kvm tells about a program and its run: traps, info, devices, --time and --trace."""

import json
import os
import unittest
from pathlib import Path

from harness import Case, files_up_to

PROGRAM = """\
kernel bump(x: inout u32[])
    v = load x[gid.x]
    v = add v, 1
    store x[gid.x], v
end

kernel tile(m: out f64x2[,], scale: f32) block 8, 4 fast
    shared s: f32[32]
    store s[0], scale
    barrier
end

host main(n: u32 = 10, times: u32 = 3) -> (x: u32[])
    x = alloc u32[10]
    fill x, 5
    for i in 0, times
        launch bump(x) threads n
    end
    return x
end
"""


class Reports(Case):
    def setUp(self):
        super().setUp()
        self.write("p.kasm", PROGRAM)

    def trap(self, program, file="p.kasm"):
        """Whether the report quotes the source."""
        says = [f"{file}:2:", "x[10]", "bump", "thread", f"{file}:17"]
        lines = self.refused(program, "n=11", status=1, says=says).err.splitlines()
        if "load" not in lines[1]:
            return False
        self.assertEqual(lines[1], "        v = load x[gid.x]")
        self.assertEqual(lines[2].index("^"), 4 + int(lines[0].split(":")[2]) - 1)
        return True

    def test_a_trap_quotes_the_source_only_if_it_can_be_trusted(self):
        self.assertTrue(self.trap("p.kasm"))
        self.kasm("p.kasm")
        self.assertTrue(self.trap("p.kbc"))
        later = os.stat("p.kbc").st_mtime + 5
        os.utime("p.kasm", (later, later))
        self.assertFalse(self.trap("p.kbc"))
        os.remove("p.kasm")
        self.assertFalse(self.trap("p.kbc"))

    def test_a_trap_finds_the_source_from_another_folder(self):
        self.kasm(self.write("sub/q.kasm", PROGRAM))
        self.assertTrue(self.trap("sub/q.kasm", "q.kasm"))
        self.assertTrue(self.trap("sub/q.kbc", "q.kasm"))
        os.chdir("sub")
        self.assertTrue(self.trap("q.kbc", "q.kasm"))

    def test_a_module_is_shown_only_kasm_files(self):
        self.kasm(self.write("notes.txt", PROGRAM))
        self.assertFalse(self.trap("notes.kbc", "notes.txt"))

    def test_a_stripped_module_still_names_the_kernel(self):
        self.kasm("p.kasm", "--strip")
        self.assertNotIn("p.kasm", self.refused("p.kbc", "n=11", status=1, says=["bump", "length 10"]).err)

    def test_a_refused_launch(self):
        self.refused("p.kasm", "--entry=tile", "--threads=3", "m=zeros:1x1", "scale=1", status=1, says="block")

    def test_info(self):
        lines = self.kvm("info", "p.kasm").out.splitlines()
        for line in (
            "format version 1",
            "kernel bump(x: inout u32[]) block 256",
            "kernel tile(m: out f64x2[,], scale: f32) block 8, 4 fast",
            "    shared memory: 128 bytes a block",
            "    needs whole blocks",
            "host main(n: u32 = 10, times: u32 = 3) -> (x: u32[])",
        ):
            self.assertIn(line, lines)
        self.assertEqual(self.kvm("info", "p.kasm", "--entry", "bump").out.splitlines(), lines[:2])

    def test_info_as_json(self):
        self.kasm("p.kasm")
        report = json.loads(self.kvm("--json", "info", "p.kbc").out)
        self.assertEqual(report["format_version"], 1)
        bump, tile, main = report["entries"]
        self.assertEqual((bump["name"], bump["kind"], bump["needs_whole_blocks"]), ("bump", "kernel", False))
        self.assertEqual((tile["block"], tile["shared_bytes"], tile["fast"]), ([8, 4, 1], 128, True))
        self.assertEqual(
            tile["params"][0],
            {"name": "m", "type": "f64x2[,]", "scalar": "f64", "components": 2, "rank": 2, "access": "out"},
        )
        self.assertEqual((main["kind"], main["params"][0]["default"]), ("host", "10"))
        self.assertEqual([result["name"] for result in main["results"]], ["x"])

    def test_info_lists_sums(self):
        self.write("s.kasm", "kernel k(a: out f32[], b: inout f32[])\natomic.add a[0], 1\nv = atomic.add b[0], 1\nend\n")
        lines = self.kvm("info", "s.kasm").out.splitlines()
        reason = "an atomic takes its old value"
        self.assertEqual(lines[2:], ["    a is an exact sum", f"    b depends on the order of its atomics: {reason} (s.kasm:3)"])
        a, b = json.loads(self.kvm("info", "--json", "s.kasm").out)["entries"][0]["sums"]
        self.assertEqual((a["array"], a["exact"], a["line"]), ("a", True, 2))
        self.assertEqual(b, {"array": "b", "exact": False, "reason": reason, "file": "s.kasm", "line": 3})

    def test_devices(self):
        devices = json.loads(self.kvm("devices", "--json").out)["devices"]
        cpu = next(device for device in devices if device["name"] == "cpu")
        self.assertEqual((cpu["available"], cpu["kind"], cpu["max_block_threads"]), (True, "cpu", 1024))
        self.assertEqual(cpu["features"], ["f64", "int64", "atomic64"])
        text = self.kvm("devices").out
        for device in devices:
            self.assertRegex(text, f"(?m)^{device['name']} ")
            self.assertIn(device["description" if device["available"] else "reason"], text)

    def test_time(self):
        result = self.kvm("p.kasm", "--time", says="launches")
        self.assertEqual(result.out, f"x = {[8] * 10}\n")
        self.assertRegex(result.err, r"(?m)^bump +cpu\S* +3 +\d+\.\d{3} +\d+ +\d+\.\d{3}$")
        report = json.loads(self.kvm("p.kasm", "times=500", "--time", "--json", says="{").err)
        (bump,) = report["kernels"]
        self.assertEqual((bump["name"], bump["launches"]), ("bump", 500))
        self.assertGreaterEqual(bump["translations"] + bump["cache_hits"], 1)
        self.assertTrue(0 < bump["run_ns"] <= report["elapsed_ns"])

    def spans(self, text):
        events = json.loads(text)["traceEvents"]
        spans = [event for event in events if event["ph"] == "X"]
        named = {event["tid"] for event in events if event["name"] == "thread_name"}
        self.assertEqual({span["tid"] for span in spans}, named)
        for track in named:
            times = [(round(s["ts"] * 1000), round(s["dur"] * 1000)) for s in spans if s["tid"] == track]
            open_ends = []
            for start, length in sorted(times, key=lambda time: (time[0], -time[1])):
                open_ends = [end for end in open_ends if end > start]
                self.assertTrue(all(start + length <= end for end in open_ends), "spans on a track must nest")
                open_ends.append(start + length)
        return spans

    def test_trace(self):
        self.kvm("p.kasm", "times=200", "--trace", "t.json")
        spans = self.spans(Path("t.json").read_text())
        launches = [(span["name"], span["args"]["threads"]) for span in spans if span["cat"] == "launch"]
        self.assertEqual(launches, [("bump", 10)] * 200)
        self.assertEqual([span["args"]["bytes"] for span in spans if span["cat"] == "fill"], [40])
        self.assertLessEqual({("translate", "bump"), ("host", "main")}, {(s["cat"], s["name"]) for s in spans})

    def test_the_trace_of_a_failed_run_is_whole(self):
        result = self.kvm("p.kasm", "n=11", "--trace", "-", status=1, says="x[10]")
        self.assertIn("launch", {span["cat"] for span in self.spans(result.out)})

    def test_a_trace_that_cannot_be_written_stops_the_run(self):
        endless = ["p.kasm", "times=4000000000", "--trace"]
        self.refused(*endless, "t.json", preexec_fn=files_up_to(4096), status=1, says="cannot write 't.json'")
        self.refused(*endless, "/dev/full", status=1, says="No space left")


if __name__ == "__main__":
    unittest.main()
