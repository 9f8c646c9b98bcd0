"""Arguments, results and traps of calls from Python."""

import array
import contextlib
import ctypes
import gc
import io
import pickle
import sys
import unittest
import weakref

import kvmrt
import numpy as np

SOURCE = """\
kernel saxpy(a: f32, x: in f32[], y: inout f32[])
    xi = load x[gid.x]
    yi = load y[gid.x]
    r = fma a, xi, yi
    store y[gid.x], r
end
func get(x: in f32[], i: u32) -> f32
    v = load x[i]
    return v
end
kernel peek(x: in f32[], i: u32)
    v = call get(x, i)
    print "{} {}", gid.x, v
end
host peek_twice(x: in f32[], i: u32)
    print "é"
    launch peek(x, i) threads 2
end
kernel extent(size: out u32x3[], threads: u32 = 0) block 4, 2
    total = add gdim, threads
    atomic.max size[0], total
end
host doubled(x: in f32[]) -> (y: f32[], n: u32)
    n = len x
    y = alloc f32[n]
    launch saxpy(2, x, y) threads n
    return y, n
end
host same(x: inout f32[]) -> (f32[], f32x3[,], f32x3[,])
    y = alloc f32x3[2, 5]
    store y[1, 4].z, 7
    return x, y, y
end
host write_then_read(a: out f32[], b: in f32[]) -> f32
    fill a, 5
    v = load b[0]
    return v
end
host shape(v: in f32x3[,], scale: i32x2 = vec 1, 10) -> i32x2
    rows = len v
    columns = len v, 1
    both = vec rows, columns
    signed = to.i32 both
    scaled = mul signed, scale
    return scaled
end
"""
module = kvmrt.assemble(SOURCE, name="p.kasm")


def floats(*values):
    return np.array(values, np.float32)


def echo(type_name):
    return kvmrt.assemble(f"host f(v: {type_name}) -> {type_name}\nreturn v\nend\n").f


class Tensor:
    """Has DLPack alone."""

    def __init__(self, inner):
        self.inner = inner

    def __dlpack__(self, **options):
        return self.inner.__dlpack__(**options)


class OldTensor(Tensor):
    def __dlpack__(self, stream=None):
        return self.inner.__dlpack__()


class Crafted(ctypes.Structure):
    """A versioned tensor of one axis, of kinds that NumPy does not make."""

    _fields_ = (
        ("version", ctypes.c_uint32 * 2),
        ("owner", ctypes.c_void_p * 2),
        ("flags", ctypes.c_uint64),
        ("data", ctypes.c_void_p),
        ("device", ctypes.c_int32 * 2),
        ("ndim", ctypes.c_int32),
        ("dtype", ctypes.c_uint8 * 4),
        ("shape", ctypes.POINTER(ctypes.c_int64)),
        ("strides", ctypes.c_void_p),
        ("byte_offset", ctypes.c_uint64),
    )
    NAME = b"dltensor_versioned"

    def __init__(self, inner, length, **fields):
        usual = {"version": (1, 3), "device": (1, 0), "ndim": 1, "dtype": (2, 32, 1, 0)}
        super().__init__(data=inner.ctypes.data, shape=ctypes.pointer(ctypes.c_int64(length)), **{**usual, **fields})
        self.inner = inner

    def __dlpack__(self, **options):
        prototype = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.c_char_p, ctypes.c_void_p)
        return prototype(("PyCapsule_New", ctypes.pythonapi))(ctypes.addressof(self), self.NAME, None)


def crafted(*args, **fields):
    return Tensor(Crafted(*args, **fields))


class Running(unittest.TestCase):
    """These hold on every device."""

    def test_a_kernel_writes_the_array_that_it_is_given(self):
        whole = floats(0, 10, 20, 30, 40)
        self.assertIsNone(module.saxpy(2, y=whole[1:4], x=floats(1, 2, 3), threads=3))
        self.assertEqual(whole.tolist(), [0, 12, 24, 36, 40])

    def test_launch_sizes(self):
        for size, expected in (
            ({"threads": np.int64(5), "blocks": None}, [5, 1, 1]),
            ({"threads": (5, 3, 2)}, [5, 3, 2]),
            ({"threads": np.array([5, 3])}, [5, 3, 1]),
            ({"threads": np.array(5)}, [5, 1, 1]),
            ({"blocks": [2, 3]}, [8, 6, 1]),
            ({"cover": (5, 3)}, [8, 4, 1]),
            ({"threads": 0}, [0, 0, 0]),
        ):
            found = np.zeros((1, 3), np.uint32)
            module.extent(found, **size)
            self.assertEqual(found[0].tolist(), expected)

    def test_a_parameter_named_threads_goes_by_position(self):
        found = np.zeros((1, 3), np.uint32)
        module.extent(found, 100, threads=1)
        self.assertEqual(found[0].tolist(), [101] * 3)

    def test_results_outlive_their_module_and_vm(self):
        y, n = kvmrt.VM().assemble(SOURCE).doubled(floats(1, 2, 3))
        gc.collect()
        self.assertEqual((y.dtype, y.tolist(), n), (np.float32, [2, 4, 6], 3))
        module.saxpy(1, floats(1, 1, 1), y, threads=3)
        self.assertEqual(y.tolist(), [3, 5, 7])

    def test_empty_arrays(self):
        y, n = module.doubled(floats())
        self.assertEqual((y.shape, n), ((0,), 0))

    def test_a_result_that_is_an_argument_or_another_result(self):
        x = floats(1)
        first, second, third = module.same(x)
        self.assertIs(first, x)
        self.assertIs(second, third)
        self.assertEqual((second.shape, second[1, 4, 2], second.sum()), ((2, 5, 3), 7, 7))

    def test_overlapping_arrays(self):
        whole = floats(1, 2, 3, 4)
        with self.assertRaisesRegex(kvmrt.Refused, "may write 'y', which overlaps its argument 'x'"):
            module.saxpy(1, whole[1:], whole[:2], threads=2)
        module.saxpy(1, whole[2:], whole[:2], threads=2)
        self.assertEqual(whole.tolist(), [4, 6, 3, 4])
        self.assertEqual(module.write_then_read(whole[:3], whole[2:]), 5)
        self.assertEqual(whole.tolist(), [5, 5, 5, 4])

    def test_print_reaches_sys_stdout_before_the_call_returns(self):
        with contextlib.redirect_stdout(io.StringIO()) as output:
            module.peek_twice(floats(1.5), 0)
        self.assertEqual(output.getvalue(), "é\n0 1.5\n1 1.5\n")
        with contextlib.redirect_stdout(None):
            module.peek_twice(floats(1.5), 0)

    def test_a_trap_names_its_places_and_spoils_nothing(self):
        x = floats(1, 2)
        with self.assertRaises(kvmrt.Trap) as caught, contextlib.redirect_stdout(None):
            module.peek_twice(x, 2)
        for trap in caught.exception, pickle.loads(pickle.dumps(caught.exception)):
            self.assertEqual(trap.location, kvmrt.Location("p.kasm", 8, 5))
            self.assertEqual((trap.called_at.line, trap.launched_at.line, trap.function), (12, 17, "peek"))
            self.assertIn(trap.thread, [(0, 0, 0), (1, 0, 0)])
            self.assertEqual(trap.message, "x[2] is out of bounds: the array has length 2")
            self.assertTrue(str(trap).startswith(f"p.kasm:8:5: error: {trap.message}\n"))
            self.assertEqual(trap.source_line, "    v = load x[i]")
            self.assertEqual(str(trap).splitlines()[1:3], ["        v = load x[i]", "        ^"])
        self.assertEqual(module.doubled(x)[0].tolist(), [2, 4])


class Arguments(unittest.TestCase):
    def test_integers_to_their_limits(self):
        for name in "int32", "uint32", "int64", "uint64":
            function, limits = echo(name[0] + name[-2:]), np.iinfo(name)
            for value in limits.min, limits.max, np.uint8(7):
                self.assertEqual(function(value), value)
            for value in limits.min - 1, limits.max + 1, 1 << 64:
                self.assertRaisesRegex(OverflowError, f"cannot hold {value}", function, value)
            for value in 1.0, "1", None, np.float32(1):
                self.assertRaisesRegex(TypeError, r"f\(\): 'v' is \w+, which takes an integer, not", function, value)

    def test_floats_and_bools(self):
        single, double, truth = echo("f32"), echo("f64"), echo("bool")
        self.assertEqual((single(0.1), double(0.1), single(3), single(-np.inf)), (np.float32(0.1), 0.1, 3, -np.inf))
        self.assertRaises(OverflowError, single, 1e39)
        self.assertRaises(OverflowError, double, 10**400)
        for value in "1", 1j, np.complex64(1j):
            self.assertRaisesRegex(TypeError, "takes a real number", double, value)
        self.assertEqual((truth(True), truth(np.bool_(False))), (True, False))
        self.assertRaisesRegex(TypeError, "True or False, not int", truth, 1)

    def test_vectors_and_defaults(self):
        v = np.zeros((2, 5, 3), np.float32)
        self.assertEqual(module.shape(v), (2, 50))
        self.assertEqual(module.shape(v, scale=np.array([-1, 2])), (-2, 10))
        self.assertRaisesRegex(ValueError, "takes 2 values, not 3", module.shape, v, (1, 2, 3))
        self.assertRaisesRegex(TypeError, "takes a sequence, not int", module.shape, v, 1)
        self.assertRaisesRegex(ValueError, "last axis must have length 3, not 4", module.shape, floats([[0] * 4]))
        self.assertRaisesRegex(ValueError, "3 axes, the last for the components, .* has 2", module.shape, v[0])

    def test_each_element_type_takes_its_dtype_alone(self):
        dtypes = [np.dtype(f"{kind}{size}") for kind in "iuf" for size in (1, 2, 4, 8) if (kind, size) != ("f", 1)]
        for wanted in dtypes:
            name = f"{wanted.kind}{wanted.itemsize * 8}"
            text = f"host f(x: in {name}[]) -> {name}[]\ny = alloc {name}[2]\ncopy y, x\nreturn y\nend\n"
            copy = kvmrt.assemble(text).f
            for given in *dtypes, np.dtype(bool), np.dtype(np.complex64):
                x = np.array([1, 0], given)
                if given == np.bool_ and wanted == np.uint8:
                    self.assertEqual(copy(x).tolist(), [1, 0])
                elif given == wanted:
                    self.assertEqual((copy(x).dtype, copy(Tensor(x)).tolist()), (wanted, [1, 0]))
                else:
                    self.assertRaisesRegex(TypeError, f"holds {given}: .*numpy.{wanted}", copy, x)

    def test_bad_arrays(self):
        frozen = floats(1, 2)
        frozen.flags.writeable = False
        for y, kind, text in (
            ([1.0, 2.0], TypeError, "takes an array of float32, not list"),
            (np.zeros(2, ">f4"), TypeError, "holds big-endian float32"),
            (np.zeros(2, "f4,f4"), TypeError, "other than plain numbers"),
            (np.zeros((2, 2), np.float32), ValueError, "takes 1 axis, and the array has 2"),
            (np.zeros((1,) * 9, np.float32), ValueError, "the array has 9"),
            (np.float32(1), ValueError, "the array has 0"),
            (np.zeros(9, np.uint8)[1:].view(np.float32), ValueError, "not aligned to 4 bytes"),
            (frozen, ValueError, "read-only"),
            (crafted(frozen, 2, flags=1), ValueError, "read-only"),
            (crafted(frozen, 2, device=(7, 0)), ValueError, "not in the host's memory"),
            (crafted(frozen, 2, version=(2, 0)), TypeError, "no tensor of DLPack 0 or 1"),
            (crafted(frozen, 1 << 32), ValueError, "the limit is 4294967295"),
        ):
            with self.subTest(text):
                self.assertRaisesRegex(kind, f"'y' .*{text}", module.saxpy, 1, floats(1, 2), y, threads=2)
        self.assertEqual(module.doubled(frozen)[0].tolist(), [2, 4])

    def test_other_arrays_are_used_in_place(self):
        y = floats(0, 0)
        for wrapped in Tensor(y), OldTensor(y), memoryview(y):
            module.saxpy(1, array.array("f", [1, 2]), wrapped, threads=2)
        module.saxpy(1, floats(10), crafted(y, 1, byte_offset=4), threads=1)
        self.assertEqual(y.tolist(), [3, 16])

    def test_bf16(self):
        first = kvmrt.assemble("host f(x: in bf16[]) -> f32\nv = load x[0]\nreturn v\nend\n").f
        bits = np.array([0x3FC0], np.uint16)
        self.assertEqual((first(bits), first(crafted(bits, 1, dtype=(4, 16, 1, 0)))), (1.5, 1.5))
        self.assertRaisesRegex(TypeError, "holds float16: give bfloat16", first, bits.view(np.float16))

    def test_bad_calls(self):
        x, y = floats(1), floats(1)
        for args, keywords, kind, text in (
            ((1, x, y), {}, TypeError, "needs threads=, blocks= or cover="),
            ((1, x, y), {"threads": 1, "blocks": 1}, TypeError, "only one of"),
            ((1, x, y), {"threads": -1}, OverflowError, "'threads' is u32, which cannot hold -1"),
            ((1, x, y), {"cover": 1.5}, TypeError, "'cover' is u32"),
            ((1, x, y), {"threads": (1, 1, 1, 1)}, ValueError, "1 to 3 axes, not 4"),
            ((1, x, y), {"threads": ()}, ValueError, "1 to 3 axes, not 0"),
            ((1, x), {"threads": 1}, TypeError, r"'y' is f32\[\], and no argument"),
            ((1, x, y, y), {"threads": 1}, TypeError, "takes 3 arguments, not 4"),
            ((1, x, y), {"threads": 1, "a": 2}, TypeError, "two values for 'a'"),
            ((1, x, y), {"thread": 1}, TypeError, "no parameter 'thread'"),
        ):
            with self.subTest(text):
                self.assertRaisesRegex(kind, text, module.saxpy, *args, **keywords)
        self.assertRaisesRegex(TypeError, "no parameter 'threads'", module.doubled, x, threads=1)

    def test_a_call_keeps_no_reference(self):
        x, y = floats(1), floats(1)
        counts = sys.getrefcount(x), sys.getrefcount(y)
        for wrap in np.asarray, Tensor, OldTensor:
            module.same(wrap(x))
            for threads in 1, 2, "bad":
                with contextlib.suppress(kvmrt.Trap, TypeError):
                    module.saxpy(1, wrap(x), y=wrap(y), threads=threads)
        self.assertEqual((sys.getrefcount(x), sys.getrefcount(y)), counts)

    def test_a_result_is_freed_with_its_last_view(self):
        doubled, x = kvmrt.VM(max_memory=6000).assemble(SOURCE).doubled, np.ones(1000, np.float32)
        view = doubled(x)[0][1:]
        self.assertRaisesRegex(MemoryError, "limit is 6000 bytes", doubled, x)
        watcher = weakref.ref(view)
        del view
        self.assertIsNone(watcher())
        self.assertEqual(doubled(x)[1], 1000)


class Matrices(unittest.TestCase):
    def setUp(self):
        self.module = kvmrt.assemble("""
            kernel turn(m: f32x2x2, a: inout f32x2x3[], by: f32 = 1)
                a[gid.x] = by * m @ a[gid.x]
            end
            host last(m: f32x2x2, a: inout f32x2x3[,]) -> (t: f32x2x2, row: f32x2x3[], n: u32)
                launch turn(m, a[len(a) - 1]) threads len(a, 1)
                return m.T, a[len(a) - 1], len(a)
            end
        """)

    def test_arrays_and_values_in_both_directions(self):
        m, start = np.array([[1.0, 2], [3, 4]]), np.arange(48, dtype=np.float32).reshape(2, 4, 2, 3)
        for a in start.copy(), kvmrt.array(start):
            self.module.turn(a=a[0], m=m.tolist(), by=2, threads=4)
            transposed, row, n = self.module.last(m, a)
            self.assertEqual((transposed, n), (((1, 3), (2, 4)), 2))
            np.testing.assert_array_equal(np.asarray(row), m @ start[1])
            np.testing.assert_array_equal(np.asarray(a[0]), 2 * m @ start[0])

    def test_a_matrix_is_one_parameter(self):
        self.assertEqual(repr(self.module.turn), "<kernel turn(m: f32x2x2, a: inout f32x2x3[], by: f32 = 1.0)>")
        a = np.zeros((1, 2, 3), np.float32)
        with self.assertRaisesRegex(ValueError, "'m' is f32x2x2, which takes 2 rows, not 3"):
            self.module.turn(np.eye(3), a, threads=1)
        with self.assertRaisesRegex(ValueError, "the last two of lengths 2 and 3"):
            self.module.turn(np.eye(2), a.reshape(1, 3, 2), threads=1)


if __name__ == "__main__":
    unittest.main()
