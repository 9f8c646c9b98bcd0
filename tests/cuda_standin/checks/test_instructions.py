"""Single instructions at the corners that the PTX manual defines. The answers are worked out by hand."""

import unittest

from harness import StandinTest

NAN, INF, ONE, MINUS_ZERO = "0f7FC00001", "0f7F800000", "0f3F800000", "0f80000000"
TINY, THREE, HALF_ULP = "0f00000001", "0f40400000", "0f33800000"
NAN64, ONE64, THREE64 = "0d7FF8000000000000", "0d3FF0000000000000", "0d4008000000000000"

# The destination's name gives its width.
CORNERS = [
    ("shl.b32 %r0, 1, 32", 0),
    ("shl.b64 %d0, 1, 65", 0),
    ("shr.u32 %r0, -1, 33", 0),
    ("shr.s32 %r0, -8, 100", 0xFFFFFFFF),
    ("shr.s16 %h0, 0x8000, 3", 0xF000),
    ("shf.l.wrap.b32 %r0, 0x80000000, 1, 33", 3),
    ("shf.l.clamp.b32 %r0, 7, 9, 33", 7),
    ("shf.r.clamp.b32 %r0, 7, 9, 40", 9),
    ("div.s32 %r0, 0x80000000, -1", 0x80000000),
    ("rem.s64 %d0, -7, 3", 2**64 - 1),
    ("mul.hi.s32 %r0, -2, 3", 0xFFFFFFFF),
    ("mad.wide.s16 %r0, -2, 3, 1", 2**32 - 5),
    ("mul24.lo.s32 %r0, 0xffffff, 2", 2**32 - 2),
    ("add.sat.s32 %r0, 0x7fffffff, 1", 0x7FFFFFFF),
    ("add.cc.u32 %r1, -1, 1; addc.cc.u32 %r1, -1, 0; addc.u32 %r0, 5, 0", 6),
    ("sub.cc.u64 %d1, 0, 1; subc.u64 %d0, 5, 0", 4),
    ("sad.s32 %r0, -3, 4, 10", 17),
    ("dp4a.u32.u32 %r0, 0xff020304, 0x02030405, 7", 255 * 2 + 2 * 3 + 3 * 4 + 4 * 5 + 7),
    ("clz.b64 %r0, 0", 64),
    ("bfind.u32 %r0, 0", 0xFFFFFFFF),
    ("bfind.s32 %r0, -5", 2),
    ("bfind.shiftamt.u64 %r0, 2", 62),
    ("fns.b32 %r0, 0xf0f0, 5, 4", 12),
    ("fns.b32 %r0, 0xf0f0, 11, -2", 6),
    ("bfe.s32 %r0, 0x00000a00, 8, 4", 2**32 - 6),
    ("bfe.s32 %r0, 0x80000000, 40, 1", 0xFFFFFFFF),
    ("bfe.u32 %r0, 0x80000000, 28, 9", 8),
    ("bfi.b32 %r0, 0xff, 1, 28, 8", 0xF0000001),
    ("prmt.b32 %r0, 0x03820100, 0x07060504, 0x7a40", 0x07FF0400),
    ("lop3.b32 %r0, 0xf0, 0xcc, 0xaa, 0x6a", 0x6A),
    ("mov.b16 %h1, 1; mov.b16 %h2, 2; mov.b32 %r0, {%h1, %h2}", 0x20001),
    ("mov.b64 %d1, 0x500000007; mov.b64 {%r1, %r0}, %d1", 5),
    ("set.lt.u32.s32 %r0, -1, 0", 0xFFFFFFFF),
    (f"slct.u32.f32 %r0, 1, 2, {MINUS_ZERO}", 1),
    ("setp.lo.u32 %p0, -1, 0", 0),
    ("setp.eq.u32 %p1, 1, 1; setp.lt.xor.s32 %p0, -1, 0, !%p1", 1),
    ("setp.lt.s32 %p1|%p0, 1, 0", 1),
    (f"setp.ne.f32 %p0, {NAN}, {ONE}", 0),
    (f"setp.neu.f32 %p0, {NAN}, {ONE}", 1),
    (f"setp.eq.ftz.f32 %p0, {TINY}, {MINUS_ZERO}", 1),
    (f"testp.normal.f32 %p0, {MINUS_ZERO}", 1),
    (f"add.rn.f32 %r0, {ONE}, {HALF_ULP}", 0x3F800000),
    (f"add.rp.f32 %r0, {ONE}, {TINY}", 0x3F800001),
    (f"sub.rz.f32 %r0, {ONE}, {TINY}", 0x3F7FFFFF),
    (f"sub.rm.f32 %r0, {ONE}, {ONE}", 0x80000000),
    (f"add.rn.f32 %r0, {TINY}, {TINY}", 2),
    (f"add.rn.ftz.f32 %r0, {TINY}, {TINY}", 0),
    (f"add.rn.sat.f32 %r0, {NAN}, {ONE}", 0),
    (f"mul.rn.f32 %r0, {INF}, {MINUS_ZERO}", 0x7FFFFFFF),
    (f"div.rn.f32 %r0, {ONE}, {THREE}", 0x3EAAAAAB),
    (f"div.rp.f64 %d0, {ONE64}, {THREE64}", 0x3FD5555555555556),
    (f"rcp.approx.f32 %r0, {THREE}", 0x3EAAAAAA),
    (f"rcp.approx.ftz.f64 %d0, {THREE64}", 0x3FD5555500000000),
    ("div.approx.f32 %r0, 0f7F000000, 0f7F000000", 0),
    # (1 + 2^-12)^2 - 1 is 2^-11 + 2^-24, whose last term only a fused operation keeps.
    ("fma.rn.f32 %r0, 0f3F800800, 0f3F800800, 0fBF800000", 0x3A000400),
    ("mul.f32 %r1, 0f3F800800, 0f3F800800; add.f32 %r0, %r1, 0fBF800000", 0x3A000400),
    ("mul.rn.f32 %r1, 0f3F800800, 0f3F800800; add.rn.f32 %r0, %r1, 0fBF800000", 0x3A000000),
    (f"min.f32 %r0, {NAN}, {ONE}", 0x3F800000),
    (f"min.NaN.f32 %r0, {NAN}, {ONE}", 0x7FFFFFFF),
    (f"min.f32 %r0, 0f00000000, {MINUS_ZERO}", 0x80000000),
    (f"max.f32 %r0, {MINUS_ZERO}, 0f00000000", 0),
    (f"copysign.f32 %r0, {MINUS_ZERO}, {THREE}", 0xC0400000),
    (f"cvt.rzi.s32.f32 %r0, {NAN}", 0),
    (f"cvt.rzi.u64.f32 %d0, {NAN}", 2**63),
    (f"cvt.rzi.u32.f64 %r0, {NAN64}", 2**31),
    (f"cvt.rzi.s64.f32 %d0, {INF}", 2**63 - 1),
    ("cvt.rzi.u32.f32 %r0, 0fC0400000", 0),
    ("cvt.rni.s32.f32 %r0, 0f40200000", 2),
    ("cvt.rmi.f32.f32 %r0, 0fBF000000", 0xBF800000),
    ("cvt.rzi.f32.f32 %r0, 0fBF000000", 0x80000000),
    ("cvt.rn.f32.u64 %r0, 0x8000008000000001", 0x5F000001),
    ("cvt.rz.f32.u32 %r0, -1", 0x4F7FFFFF),
    ("cvt.rm.f64.s64 %d0, 0x8000000000000001", 0xC3E0000000000000),
    ("cvt.rz.f32.f64 %r0, 0d7FE0000000000000", 0x7F7FFFFF),
    ("cvt.rn.f16.f32 %h0, 0f477FF000", 0x7C00),
    ("cvt.rn.f16.f32 %h0, 0f33000001", 1),
    ("cvt.rn.f16.f64 %h0, 0d3FF0020000000001", 0x3C01),
    ("cvt.rn.bf16.f32 %h0, 0f3F818000", 0x3F82),
    ("mov.b16 %h1, 0x8001; cvt.f32.f16 %r0, %h1", 0xB3800000),
    ("cvt.s32.s8 %r0, 0x80", 0xFFFFFF80),
    ("cvt.sat.u8.s32 %r0, 300", 255),
    ("st.local.u8 [own+1], 0x80; ld.local.s8 %r0, [own+1]", 0xFFFFFF80),
    ("st.u8 [%out+1], 7; ld.global.nc.u8 %r1, [%out+7]; ld.u32 %r0, [%out]", 0x700),
    ("ld.shared.u32 %r0, [tile]", 0xCDCDCDCD),
    ("ld.local.u32 %r0, [own]", 0xCDCDCDCD),
    ("st.shared.v2.u32 [tile], {1, 2}; cvta.shared.u64 %d1, tile; ld.u64 %d0, [%d1]", 2 << 32 | 1),
    (f"red.global.add.f32 [%out], {TINY}; ld.global.u32 %r0, [%out]", 0),
    (f"st.shared.u32 [tile], 0; red.shared.add.f32 [tile], {TINY}; ld.shared.u32 %r0, [tile]", 1),
    ("red.global.dec.u32 [%out], 9; atom.global.inc.u32 %r0, [%out], 9", 9),
    ("red.global.min.s32 [%out], -4; atom.relaxed.gpu.global.exch.b32 %r0, [%out], 1", 2**32 - 4),
]
STORES = {
    "%p0": "selp.u32 %r0, 1, 0, %p0; st.u32 [%out], %r0",
    "%h0": "st.u16 [%out], %h0",
    "%r0": "st.u32 [%out], %r0",
    "%d0": "st.u64 [%out], %d0",
}
LANES = range(32)
NEIGHBOUR = """mov.u32 %r1, tile; mad.lo.u32 %r2, %t, 4, %r1; st.volatile.shared.u32 [%r2], %t; {}
    xor.b32 %r3, %t, 1; mad.lo.u32 %r2, %r3, 4, %r1; ld.volatile.shared.u32 %r0, [%r2];"""


class Instructions(StandinTest):
    def setUp(self):
        self.open().start()

    def per_lane(self, body):
        return self.driver.run(f"{body} st.u32 [%mine], %r0;", threads=32)

    def test_corners(self):
        for text, answer in CORNERS:
            with self.subTest(text):
                store = next(store for name, store in STORES.items() if name in text)
                low, high = self.driver.run(f"{text}; {store};", words=2)
                self.assertEqual(hex(high << 32 | low), hex(answer))

    def test_lanes_are_not_in_step(self):
        self.assertEqual(self.per_lane(NEIGHBOUR.format("bar.warp.sync -1;")), [lane ^ 1 for lane in LANES])
        self.assertEqual(self.per_lane(NEIGHBOUR.format("")).count(0xCDCDCDCD), 16)
        self.assertEqual(self.per_lane("activemask.b32 %r0;"), [1 << lane for lane in LANES])

    def test_reductions(self):
        self.assertEqual(self.per_lane("redux.sync.add.u32 %r0, %t, -1;"), [sum(LANES)] * 32)
        self.assertEqual(self.per_lane("sub.s32 %r1, 3, %t; redux.sync.max.s32 %r0, %r1, -1;"), [3] * 32)
        self.assertEqual(self.per_lane("match.all.sync.b32 %r0, %t, -1;"), [0] * 32)

    def test_shuffle_tells_whether_it_was_in_range(self):
        body = "shfl.sync.down.b32 %r1|%p0, %t, 30, 31, -1; selp.u32 %r0, %r1, 99, %p0;"
        self.assertEqual(self.per_lane(body), [30, 31] + [99] * 30)

    def test_nothing_waits_for_exited_threads(self):
        body = "setp.ge.u32 %p0, %t, 5; @%p0 ret; bar.sync 0; vote.sync.ballot.b32 %r0, !%p0, -1;"
        self.assertEqual(self.per_lane(body), [31] * 5 + [0] * 27)

    def test_a_thread_may_spin_on_another(self):
        body = "again: ld.volatile.u32 %r0, [%out]; setp.ne.u32 %p0, %r0, %t; @%p0 bra again; red.add.u32 [%out], 1;"
        self.assertEqual(self.driver.run(body, threads=8, words=1), [8])

    def test_an_undefined_value_may_be_discarded(self):
        body = "setp.gt.u32 %p0, %t, 99; and.pred %p2, %p0, %p1; @%p2 trap; selp.u64 %mine, %d1, %mine, %p0;"
        self.assertEqual(self.per_lane(body + "mov.u32 %r0, %laneid;"), list(LANES))


if __name__ == "__main__":
    unittest.main()
