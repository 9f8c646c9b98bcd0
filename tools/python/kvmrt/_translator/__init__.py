"""Rewrites Python's syntax tree as kasm. It works out no types: the assembler does, and its errors are moved back.

    @k.kernel                               dialect python
    def scale(x: k.Array[k.f32]):           kernel scale(x: inout f32[]) block 256
        i = k.index()                       i = i32(gid.x)
        x[i] *= 2 * GAIN                    x[i] *= 3.0
                                            end

Each expression becomes one of the four values of _values.py. What is read from Python on the way, as GAIN is, goes
through _captures.py, which makes the test that each later call runs.
"""

from ._functions import Translation

__all__ = ["Translation"]
