"""The driver's side of the stand-in: contexts, handles, deferred work, and the settings."""

import ctypes
import os
import subprocess
import sys
import threading
import unittest

import harness as h

GARBAGE = 0xCDCDCDCD
SPIN = "again: ld.volatile.u32 %r0, [%out]; setp.eq.u32 %p0, %r0, 0; @%p0 bra again;"


class Misuse(h.StandinTest):
    def test_calls_need_init_and_a_context(self):
        d = self.open()
        self.assert_refused(h.NOT_INITIALIZED, "cuInit", d.get, "cuDeviceGetCount")
        d.start()
        self.assert_refused(h.INVALID_DEVICE, "no device 1", d.get, "cuDeviceGet", 1)
        elsewhere = []
        thread = threading.Thread(target=lambda: elsewhere.append(d.status("cuStreamQuery", d.stream)))
        thread.start()
        thread.join()
        self.assertEqual(elsewhere, [h.INVALID_CONTEXT])
        d.call("cuDevicePrimaryCtxRelease_v2", 0)
        self.assert_refused(h.INVALID_CONTEXT, "was released", d.get, "cuMemAlloc_v2", 4)
        d.get("cuCtxPopCurrent_v2")
        self.assert_refused(h.INVALID_CONTEXT, "no current context", d.get, "cuMemAlloc_v2", 4)

    def test_bad_handles(self):
        d = self.open(devices="90,90").start()
        event, first_stream = d.get("cuEventCreate", 0), d.stream
        self.assert_refused(h.INVALID_HANDLE, "none that the driver made", d.call, "cuStreamQuery", event)
        self.assert_refused(h.INVALID_HANDLE, "never recorded", d.get, "cuEventElapsedTime", event, event)
        d.call("cuEventDestroy_v2", event)
        self.assert_refused(h.INVALID_HANDLE, "was destroyed", d.call, "cuEventDestroy_v2", event)
        self.assert_refused(h.NOT_FOUND, "no kernel j", d.launch, d.load(h.module_text("")), "j", [0])
        d.start(device=1)
        self.assert_refused(h.INVALID_HANDLE, "another context", d.call, "cuStreamQuery", first_stream)

    def test_bad_ranges(self):
        d = self.open().start()
        a = d.get("cuMemAlloc_v2", 16)
        self.assert_refused(h.INVALID_VALUE, "not within one allocation", d.download, a + 4, "I", 4)
        self.assert_refused(h.INVALID_VALUE, "overlap", d.call, "cuMemcpyDtoDAsync_v2", a, a + 4, 8, d.stream)
        self.assert_refused(h.INVALID_VALUE, "not aligned", d.call, "cuMemsetD32Async", a + 2, 0, 1, d.stream)
        self.assert_refused(h.INVALID_VALUE, "starts no device allocation", d.call, "cuMemFree_v2", a + 4)

    def test_another_device_s_memory(self):
        d = self.open(devices="90,90").start()
        foreign = d.get("cuMemAlloc_v2", 4)
        d.start(device=1).launch(d.load(h.module_text("st.u32 [%out], 1;")), "k", [foreign])
        self.assert_refused(h.ILLEGAL_ADDRESS, "another device", d.call, "cuStreamSynchronize", d.stream)

    def test_launch_limits(self):
        d = self.open().start()
        module = d.load(h.module_text(""))
        for words, shape in [
            ("65536 blocks along y", {"grid": (1, 65536, 1)}),
            ("0 blocks along x", {"grid": (0, 1, 1)}),
            ("65 threads along z", {"block": (1, 1, 65)}),
            ("1056 threads", {"block": (32, 33, 1)}),
            ("more than the 49024", {"shared": 49025}),
        ]:
            self.assert_refused(h.INVALID_VALUE, words, d.launch, module, "k", [0], **shape)
        d.call("cuFuncSetAttribute", d.get("cuModuleGetFunction", module, b"k"), 8, 100000)
        d.launch(module, "k", [0], shared=100000)
        self.assert_refused(h.INVALID_VALUE, ".reqntid", d.run, "", threads=32, tuning=".reqntid 16, 2")


class Deferral(h.StandinTest):
    def pinned_word(self, value):
        address = self.driver.get("cuMemHostAlloc", 4, 2)
        word = ctypes.c_uint32.from_address(address)
        word.value = value
        return address, word

    def test_only_an_event_orders_two_streams(self):
        d = self.open().start()
        a, other, event = d.get("cuMemAlloc_v2", 4), d.get("cuStreamCreate", 1), d.get("cuEventCreate", 0)
        d.call("cuMemsetD32Async", a, 1, 1, d.stream)
        d.call("cuEventRecord", event, d.stream)
        d.call("cuMemsetD32Async", a, 2, 1, d.stream)
        self.assertEqual(d.download(a, "I", 1, other), [GARBAGE])
        d.call("cuStreamWaitEvent", other, event, 0)
        self.assertEqual(d.download(a, "I", 1, other), [1])
        self.assertEqual(d.download(a, "I", 1), [2])

    def test_a_large_allocation_is_garbage_throughout(self):
        d = self.open().start()
        a = d.get("cuMemAlloc_v2", 2**28 + 4)
        d.call("cuMemsetD32Async", a + 2**26, 1, 1, d.stream)
        words = [d.download(a + offset, "I", 1)[0] for offset in (0, 2**26, 2**27, 2**28)]
        self.assertEqual(words, [GARBAGE, 1, GARBAGE, GARBAGE])

    def test_pinned_memory_is_read_late(self):
        d = self.open().start()
        a, (address, word) = d.get("cuMemAlloc_v2", 4), self.pinned_word(1)
        d.call("cuMemcpyHtoDAsync_v2", a, address, 4, d.stream)
        word.value = 2
        self.assertEqual([d.status("cuStreamQuery", d.stream) for _ in range(2)], [h.NOT_READY, 0])
        self.assertEqual(d.download(a, "I", 1), [2])

    def test_a_host_write_stops_a_running_kernel(self):
        d = self.open().start()
        address, word = self.pinned_word(0)
        d.launch(d.load(h.module_text(SPIN)), "k", [d.get("cuMemHostGetDevicePointer_v2", address, 0)])
        self.assertEqual([d.status("cuStreamQuery", d.stream) for _ in range(3)], [h.NOT_READY] * 3)
        timer = threading.Timer(0.02, lambda: setattr(word, "value", d.get("cuDeviceGetCount")))
        timer.start()
        self.assertEqual(d.status("cuStreamSynchronize", d.stream), 0)
        timer.join()


class Settings(h.StandinTest):
    def test_devices(self):
        d = self.open(devices="61,120").start()
        self.assertEqual([d.get("cuDeviceGetAttribute", a, n) for n in (0, 1) for a in (75, 76)], [6, 1, 12, 0])
        self.assertEqual(self.open(devices="").status("cuInit", 0), h.NO_DEVICE)

    def test_memory(self):
        d = self.open(memory=1000).start()
        a = d.get("cuMemAlloc_v2", 600)
        self.assertEqual(d.status("cuMemAlloc_v2", ctypes.byref(ctypes.c_uint64()), 401), h.OUT_OF_MEMORY)
        d.call("cuMemFree_v2", a)
        self.assertNotEqual(d.get("cuMemAlloc_v2", 1000), a)

    def test_time_limit(self):
        self.assertEqual(self.open().start().get("cuDeviceGetAttribute", 17, 0), 0)
        d = self.open(time_limit=5000).start()
        self.assertEqual(d.get("cuDeviceGetAttribute", 17, 0), 1)
        self.assert_refused(h.TIMEOUT, "limit of 5000 instructions", d.run, SPIN)

    def test_failures_on_demand(self):
        for settings, statuses in [
            ({"fail": 6}, [0, h.UNKNOWN, 0]),
            ({"fail": "cuStreamQuery"}, [h.UNKNOWN, 0, 0]),
            ({"fail": "cuStreamQuery:2", "fail_with": h.ILLEGAL_ADDRESS}, [0, h.ILLEGAL_ADDRESS, h.ILLEGAL_ADDRESS]),
        ]:
            d = self.open(**settings).start()
            self.assertEqual([d.status("cuStreamQuery", d.stream) for _ in range(3)], statuses)
            self.assertEqual(d.close()["failed"], "cuStreamQuery")

    def test_report(self):
        d = self.open(fail="cuMemFree").start()
        addresses = [d.get("cuMemAlloc_v2", 4) for _ in range(3)]
        self.assertEqual(d.status("cuMemFree_v2", addresses[0]), h.UNKNOWN)
        leaks = "2 device allocations, 1 stream, 1 retained context, 1 pushed context"
        counts = {"calls": 8, "launches": 0, "atomics": 0, "allocated": 12, "refusals": 0}
        counts |= {"instructions": 0, "registrations": 0}
        self.assertEqual(d.close(), {**counts, "failed": "cuMemFree_v2", "leaks": leaks})

    def test_strict_exit_status(self):
        for flags, status in [(0, 0), (1, 86)]:
            script = f"import ctypes; ctypes.CDLL({os.environ['STANDIN_LIBRARY']!r}).cuInit({flags})"
            environment = {**os.environ, "CUDA_STANDIN_STRICT": "1"}
            done = subprocess.run([sys.executable, "-c", script], env=environment, check=False, capture_output=True)
            self.assertEqual(done.returncode, status)


if __name__ == "__main__":
    unittest.main()
