"""Hand-written PTX for each thing that the stand-in refuses, at load and while it runs."""

import os
import shutil
import subprocess
import unittest

import harness as h

SPLIT = "setp.lt.u32 %p0, %t, 16; @%p0 bra low; {}; ret; low: {};"
VOTE = "vote.sync.ballot.b32 %r0, %p0, {}"
SM_60 = {"version": "6.0", "target": "sm_60"}

# body, the module's header, the message
BAD_TEXT = [
    ("match.any.sync.b32 %r0, %t, -1;", SM_60, "line 10: match.any.sync.b32 needs .target sm_70"),
    ("ld.relaxed.gpu.u32 %r0, [%out];", SM_60, "needs .target sm_70"),
    ("activemask.b32 %r0;", SM_60, "needs .version 6.2"),
    ("redux.sync.add.u32 %r0, %t, -1;", {"target": "sm_75"}, "needs .target sm_80"),
    ("", {"version": "6.2", "target": "sm_75"}, "newer than the .version"),
    ("", {"version": "8.7", "target": "sm_120"}, "newer than the device"),
    ("", {"tuning": ".maxntid 64 .reqntid 64"}, "exclude each other"),
    ("mul.u32 %r0, %t, %t;", {}, "'mul.u32' is no instruction"),
    ("neg.u32 %r0, %t;", {}, "'neg.u32' is no instruction"),
    ("fma.f32 %f0, %f0, %f0, %f0;", {}, "'fma.f32' is no instruction"),
    ("add.u64 %d0, %out, %t;", {}, "the type of %t"),
    ("add.u32 %r0, %f0, 1;", {}, "the type of %f0"),
    ("add.u32 %r8, %t, 1;", {}, "'%r8' is no declared register"),
    ("add.u32 %r0, %tid.x, 1;", {}, "'%tid.x' is no declared register"),
    ("add.f32 %f0, %f0, 1;", {}, "expected a float"),
    ("cvt.s32.f32 %r0, %f0;", {}, "rounding modifier"),
    ("cvt.rn.f64.f32 %d0, %f0;", {}, "rounding modifier"),
    ("cvt.f32.s32 %f0, %t;", {}, "rounding modifier"),
    ("ld.global.v4.u64 {%d0, %d1, %d2, %d3}, [%out];", {}, "more than 128 bits"),
    ("ld.global.u32 %r0, [tile];", {}, "which is in .shared"),
    ("bra nowhere;", {}, "stands nowhere"),
    ("twice: twice: ret;", {}, "stands twice"),
    (".shared .b8 big[49152]; st.shared.u8 [big], 1; st.shared.u8 [tile], 1;", {}, "than the 49152 allowed"),
    ("// é", {}, "not ASCII"),
]

BAD_RUNS = [
    ("ld.global.u32 %r0, [%out+128];", h.ILLEGAL_ADDRESS, "in no allocation"),
    ("st.global.u32 [%out+-4], %t;", h.ILLEGAL_ADDRESS, "in no allocation"),
    ("ld.global.u32 %r0, [%out+2];", h.MISALIGNED, "not aligned to 4"),
    ("ld.shared.v4.u32 {%r0, %r1, %r2, %r3}, [tile];", h.MISALIGNED, "not aligned to 16"),
    ("st.shared.u32 [tile+128], %t;", h.ILLEGAL_ADDRESS, "offset 128 are outside tile"),
    ("ld.local.u32 %r0, [own+-4];", h.ILLEGAL_ADDRESS, "offset -4 are outside own"),
    ("ld.param.u32 %r0, [array+8];", h.ILLEGAL_ADDRESS, "outside array"),
    ("mov.u64 %d0, tile; ld.u32 %r0, [%d0];", h.ILLEGAL_ADDRESS, "in no allocation"),
    ("mov.u64 %d0, own; ld.shared.u32 %r0, [%d0];", h.ILLEGAL_ADDRESS, "in no shared variable"),
    ("cvta.local.u64 %d0, own; red.add.u32 [%d0], 1;", h.ILLEGAL_ADDRESS, "cannot write to local"),
    ("ld.global.nc.u32 %r0, [%out]; st.u8 [%out+3], 1;", h.ILLEGAL_ADDRESS, "written and read with .nc"),
    ("mad.wide.u32 %d0, %r1, 0, %out; st.u32 [%d0], 1;", h.ILLEGAL_ADDRESS, "address comes from an undefined"),
    ("setp.eq.u32 %p0, %r1, 0; @%p0 bra end; end:", h.ILLEGAL_INSTRUCTION, "guard comes from an undefined"),
    ("rem.u32 %r0, 1, %t;", h.ILLEGAL_INSTRUCTION, "thread 0: rem.u32: integer division by zero"),
    ("bar.warp.sync 0xffff;", h.ILLEGAL_INSTRUCTION, "leaves out its own lane"),
    ("bar.warp.sync %r1;", h.ILLEGAL_INSTRUCTION, "mask comes from an undefined"),
    (SPLIT.format(VOTE.format("0xffff0001"), VOTE.format(-1)), h.ILLEGAL_INSTRUCTION, "with the mask 0xffff0001"),
    (SPLIT.format("bar.sync 0", VOTE.format(-1)), h.ILLEGAL_INSTRUCTION, "lane 16, which waits at the barrier"),
    (SPLIT.format("bar.sync 0", "bar.sync 0"), h.ILLEGAL_INSTRUCTION, "reached divergently"),
    (SPLIT.format("barrier.sync 0", "barrier.sync 1"), h.ILLEGAL_INSTRUCTION, "reached divergently"),
    (
        SPLIT.format("ret", "shfl.sync.idx.b32 %r0, %t, 20, 31, 0xffff; setp.eq.u32 %p1, %r0, 0; @%p1 ret"),
        h.ILLEGAL_INSTRUCTION,
        "guard comes from an undefined",
    ),
    ("bar.sync %t;", h.ILLEGAL_INSTRUCTION, "no such barrier"),
    (".loc 1 7 3\ntrap;", h.LAUNCH_FAILED, "kernel k, PTX line 11 (source.kasm:7), block (0, 0, 0)"),
]


class Refusals(h.StandinTest):
    def test_bad_text(self):
        driver = self.open().start()
        for body, header, words in BAD_TEXT:
            with self.subTest(body or header):
                self.assert_refused(h.INVALID_PTX, words, driver.load, h.module_text(body, **header))

    @unittest.skipUnless(shutil.which("ptxas"), "ptxas is not on PATH")
    def test_ptxas_refuses_the_same_text(self):
        def assembles(body, header):
            command = ["ptxas", "-arch=sm_90", "-o", os.devnull, "-"]
            text = h.module_text(body, **header).encode()
            return subprocess.run(command, input=text, check=False, capture_output=True).returncode == 0

        self.assertTrue(assembles("", SM_60))
        self.assertEqual([case for case in BAD_TEXT if assembles(*case[:2])], [])

    def test_version_newer_than_the_driver(self):
        driver = self.open(version=11070).start()
        driver.load(h.module_text("", version="7.7", target="sm_80"))
        self.assert_refused(h.UNSUPPORTED_VERSION, "newer than the driver", driver.load, h.module_text(""))

    def test_bad_runs_and_their_errors_stick(self):
        for body, status, words in BAD_RUNS:
            with self.subTest(body):
                driver = self.open().start()
                self.assert_refused(status, words, driver.run, body, threads=32)
                self.assert_refused(status, words, driver.get, "cuMemAlloc_v2", 4)

    def test_lanes_meet_across_instructions_only_from_sm_70(self):
        body = SPLIT.format(*[VOTE.format(-1) + "; barrier.sync 0; st.u32 [%mine], %r0"] * 2)
        driver = self.open().start()
        self.assertEqual(driver.run(body, threads=32), [0xFFFF] * 32)
        self.assert_refused(h.ILLEGAL_INSTRUCTION, "names lane 16", driver.run, body, threads=32, **SM_60)

    def test_a_wide_load_past_the_end(self):
        driver = self.open().start()
        self.assert_refused(h.ILLEGAL_ADDRESS, "past their allocation", driver.run, "ld.u64 %d0, [%out];", words=1)


if __name__ == "__main__":
    unittest.main()
