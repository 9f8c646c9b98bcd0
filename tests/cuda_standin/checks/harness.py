"""Drives the stand-in through ctypes. Each Driver loads it afresh, with its own settings and state."""

import _ctypes
import ctypes
import json
import os
import struct
import tempfile
import unittest
from pathlib import Path
from unittest import mock

INVALID_VALUE, OUT_OF_MEMORY, NOT_INITIALIZED, NO_DEVICE, INVALID_DEVICE = 1, 2, 3, 100, 101
INVALID_CONTEXT, INVALID_PTX, UNSUPPORTED_VERSION, INVALID_HANDLE = 201, 218, 222, 400
NOT_FOUND, NOT_READY, ILLEGAL_ADDRESS, TIMEOUT, ILLEGAL_INSTRUCTION = 500, 600, 700, 702, 715
MISALIGNED, LAUNCH_FAILED, UNKNOWN = 716, 719, 999


class DriverError(Exception):
    pass


class Driver:
    def __init__(self, **settings):
        self.folder = tempfile.TemporaryDirectory()
        self.report = Path(self.folder.name, "report")
        self.log = Path(self.folder.name, "log")
        variables = {f"CUDA_STANDIN_{name.upper()}": str(value) for name, value in settings.items()}
        self.environment = mock.patch.dict(os.environ, variables, CUDA_STANDIN_REPORT=str(self.report))
        self.environment.start()
        self.real_stderr = os.dup(2)
        with self.log.open("w") as log:
            os.dup2(log.fileno(), 2)
        self.library = ctypes.CDLL(os.environ["STANDIN_LIBRARY"])
        self.stream = None

    def close(self):
        """Unloads the library, and gives its report."""
        if self.library is None:
            return None
        _ctypes.dlclose(self.library._handle)
        self.library = None
        os.dup2(self.real_stderr, 2)
        os.close(self.real_stderr)
        self.environment.stop()
        report = json.loads(self.report.read_text())
        self.folder.cleanup()
        return report

    def status(self, name, *arguments):
        return getattr(self.library, name)(*(ctypes.c_uint64(a) if isinstance(a, int) else a for a in arguments))

    def call(self, name, *arguments):
        status = self.status(name, *arguments)
        if status:
            raise DriverError(status, self.log.read_text())

    def get(self, name, *arguments):
        """Calls a function whose first parameter receives its answer."""
        answer = ctypes.c_uint64()
        self.call(name, ctypes.byref(answer), *arguments)
        return answer.value

    def start(self, device=0):
        self.call("cuInit", 0)
        self.call("cuCtxPushCurrent_v2", self.get("cuDevicePrimaryCtxRetain", device))
        self.stream = self.get("cuStreamCreate", 1)
        return self

    def upload(self, code, values):
        data = struct.pack(f"<{len(values)}{code}", *values)
        address = self.get("cuMemAlloc_v2", len(data))
        self.call("cuMemcpyHtoDAsync_v2", address, data, len(data), self.stream)
        return address

    def download(self, address, code, count, stream=None):
        data = ctypes.create_string_buffer(count * struct.calcsize(code))
        self.call("cuMemcpyDtoHAsync_v2", data, address, len(data), stream or self.stream)
        return list(struct.unpack(f"<{count}{code}", data))

    def load(self, text):
        return self.get("cuModuleLoadDataEx", text.encode(), 0, None, None)

    def launch(self, module, name, arguments, grid=(1, 1, 1), block=(1, 1, 1), shared=0):
        function = self.get("cuModuleGetFunction", module, name.encode())
        values = [ctypes.c_uint64(a) for a in arguments]
        pointers = (ctypes.c_void_p * len(values))(*map(ctypes.addressof, values))
        self.call("cuLaunchKernel", function, *grid, *block, shared, self.stream, pointers, None)

    def run(self, body, threads=1, words=32, **header):
        """Runs a kernel body on an array of zeros, and gives the array's words."""
        array = self.upload("I", [0] * words)
        self.launch(self.load(module_text(body, **header)), "k", [array], block=(threads, 1, 1))
        return self.download(array, "I", words)


def module_text(body, version="7.8", target="sm_90", tuning=""):
    """A kernel k whose body starts on line 10, with its array in %out, %tid.x in %t, and &out[%t] in %mine."""
    return f""".version {version}
.target {target}
.address_size 64
.visible .entry k(.param .u64 array) {tuning} {{
.reg .b64 %out, %mine, %d<8>; .reg .b32 %t, %r<8>; .reg .b16 %h<8>; .reg .pred %p<8>; .reg .f32 %f<8>;
.shared .align 8 .b8 tile[128]; .local .align 8 .b8 own[16];
ld.param.u64 %out, [array];
mov.u32 %t, %tid.x;
mad.wide.u32 %mine, %t, 4, %out;
{body}
}}
.file 1 "source.kasm"
"""


class StandinTest(unittest.TestCase):
    driver = None

    def open(self, **settings):
        if self.driver:
            self.driver.close()
        self.driver = Driver(**settings)
        self.addCleanup(self.driver.close)
        return self.driver

    def assert_refused(self, status, words, action, /, *arguments, **options):
        with self.assertRaises(DriverError) as caught:
            action(*arguments, **options)
        self.assertEqual(caught.exception.args[0], status, caught.exception.args[1])
        self.assertIn(words, caught.exception.args[1].splitlines()[-1])
