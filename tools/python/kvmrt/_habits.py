"""The fix for what users of Python, NumPy, Taichi and Warp may write, and a kernel cannot hold."""

import ast
from collections.abc import Iterable

_FUNC = "define it outside the kernel, with @k.func"
_OUTSIDE = "do it outside the kernel"
_LOCAL = "use a tuple, k.vec(...), or an array such as k.local(k.f32, 8)"
_THREADS = "a kernel is one thread: write i, j = k.index(), and call it with over=(rows, columns)"
_RANDOM = "write state = k.rand.seed(seed, k.gid.x), then x, state = k.rand.f32(state)"

SYNTAX: dict[type[ast.AST], tuple[str, str]] = {
    ast.AsyncFunctionDef: ("a nested def", _FUNC),
    ast.Await: ("await", _OUTSIDE),
    ast.ClassDef: ("a class", _OUTSIDE),
    ast.Delete: ("del", "leave it out"),
    ast.Dict: ("a dict", _LOCAL),
    ast.DictComp: ("a dict", _LOCAL),
    ast.FunctionDef: ("a nested def", _FUNC),
    ast.GeneratorExp: ("a generator outside sum, any, all, min, max, tuple and list", "write a list: [... for ...]"),
    ast.Global: ("global", "a kernel only reads globals: write the result to an array"),
    ast.Import: ("import", _OUTSIDE),
    ast.ImportFrom: ("import", _OUTSIDE),
    ast.JoinedStr: ("an f-string outside print and assert", "pass it to print"),
    ast.Lambda: ("a lambda", _FUNC),
    ast.Match: ("match", "write if and elif"),
    ast.NamedExpr: (":=", "assign it on a line of its own"),
    ast.Nonlocal: ("nonlocal", "a kernel only reads captured values: write the result to an array"),
    ast.Raise: ("raise", 'write assert condition, "text"'),
    ast.Set: ("a set", _LOCAL),
    ast.SetComp: ("a set", _LOCAL),
    ast.Slice: ("a slice", "index one element at a time; for part of a vector write v.xy"),
    ast.Starred: ("* in this place", "name each item"),
    ast.Try: ("try", "test the condition with if"),
    ast.With: ("with", _OUTSIDE),
    ast.Yield: ("yield", "write each result to an array"),
    ast.YieldFrom: ("yield", "write each result to an array"),
}

# By the name of a function, a method or an attribute.
_FIXES = {
    "tid grid thread_idx threadIdx": "write k.index(), and call the kernel with over=n",
    "diag": "write k.mat(k.vec(a, 0), k.vec(0, b)); m * k.mat(s, s) scales the columns of m by s",
    "ndrange grouped": _THREADS,
    "launch": "call the kernel itself: kernel(x, y, over=n)",
    "init": "leave it out: nothing needs to be set up",
    "static constant": "leave it out: an if on captured values is decided as the kernel is translated",
    "cast astype": "call the type: k.f32(x)",
    "float float32": "write k.f32",
    "float64 double": "write k.f64",
    "int int32": "write k.i32",
    "Vector vector array asarray": "write k.vec(x, y, z)",
    "Matrix matrix": "write k.mat(row, row)",
    "vec2 vec3 vec4": "the types are k.f32x2, k.f32x3 and k.f32x4; k.vec(x, y, z) makes a value",
    "mat2 mat3 mat4 mat22 mat33 mat44": "the types are k.f32x2x2, k.f32x3x3 and so on; k.mat(row, row) makes a value",
    "field template types ndarray array2d": "pass arrays as arguments, annotated as k.Array[k.f32] or k.Array2[k.f32]",
    "zeros empty ones zeros_like list": (
        "in a kernel write k.f32x3(0) or k.local(k.f32, 8); outside one, k.zeros(n) or k.array(data)"
    ),
    "append": "write s = k.local(k.f32, 8), and keep a count",
    "identity": "write k.eye(3)",
    "atomic_add atomic_sub": "write a[i] += v, or old = k.atomic.add(a[i], v)",
    "atomic_min": "write k.atomic.min(a[i], v)",
    "atomic_max": "write k.atomic.max(a[i], v)",
    "syncthreads": "write k.barrier()",
    "random rand randn randf rand_init uniform normal randint random_sample": _RANDOM,
    "norm": "write k.length(v)",
    "norm_sqr length_sq": "write k.dot(v, v)",
    "normalized": "write k.normalize(v)",
    "outer_product": "write k.outer(a, b)",
    "determinant": "write k.det(m)",
    "dot cross": "write k.{}(a, b)",
    "transpose trace inverse min max": "write k.{}(...)",
    "mix": "write k.lerp(a, b, t)",
    "sum mean": "add in a loop; to add over all threads, write total[0] += x[i]",
    "size": "write len(a), or a.shape",
    "fill": "assign each element, as in a[k.index()] = v",
    "sorted": "loop over range(len(a)), and index it",
    "printf format str": 'write print(f"x = {{x}}")',
}
FIXES = {name: fix.format(name) for names, fix in _FIXES.items() for name in names.split()}


def fix_for(name: str, choices: Iterable[str] = (), otherwise: str = "") -> str:
    import difflib  # only for an error, since it is slow to import

    if name in FIXES:
        return FIXES[name]
    close = difflib.get_close_matches(name, [choice for choice in choices if not choice.startswith("_")], 1, 0.7)
    return f"did you mean '{close[0]}'?" if close else otherwise
