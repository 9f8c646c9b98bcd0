"""A launch's lines all arrive while their text is under the language's limit, however large their records are."""

from cli.harness import Case

# Each line is 9 bytes of text and 80 of record, so these take 72 MB on the device.
DENSE = """\
kernel k(zero: u64) block 1
    for i in 0, 900000
        print "{}{}{}{}{}{}{}{}", zero, zero, zero, zero, zero, zero, zero, zero
    end
end
"""


class Print(Case):
    def test_no_line_is_dropped_under_the_limit(self):
        out = self.kvm(self.write("dense.kasm", DENSE), "--threads", "1", "zero=0", "--device", "cuda").out
        self.assertEqual((out.count("00000000\n"), len(out)), (900000, 8100000), out[-100:])
