"""Timing: what the VM did within a `with` block."""

import os
import threading
import time
from collections import Counter
from typing import Any, NamedTuple

from ._vm import VM, default_vm

_KINDS = "translate", "launch", "copy", "fill", "wait", "host"
_AMOUNTS = {"launch": "threads", "copy": "bytes", "fill": "bytes"}

_lock = threading.Lock()
_running: list["Timeline"] = []


class Span(NamedTuple):
    """One piece of work. Its times are seconds, and `start` counts from the making of the VM."""

    kind: str
    name: str
    device: str
    start: float
    seconds: float
    amount: int  # the threads of a launch; the bytes of a copy or fill
    track: int  # spans on one track do not overlap
    cache_hit: bool


class Timeline:
    """Records the spans of a `with` block, from every thread. Both ends of the block wait for queued work."""

    def __init__(self, vm: VM | None = None) -> None:
        self.spans: list[Span] = []
        self.seconds = 0.0
        self._vm = vm or default_vm()

    def __enter__(self) -> "Timeline":  # noqa: PYI034 - Python 3.10 has no Self
        if self in _running:
            raise RuntimeError("the timeline is already recording")
        self._vm.sync()
        self._switch(True)
        self._began = time.perf_counter()
        return self

    def __exit__(self, raised: object, *_: object) -> None:
        try:
            if raised is None:
                self._vm.sync()
        finally:
            self.seconds += time.perf_counter() - self._began
            self._switch(False)

    @property
    def moved_bytes(self) -> int:
        """Those that went between the host and a device that has memory of its own."""
        return sum(span.amount for span in self.spans if span.kind == "copy" and span.device and span.name != "copy")

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a trace for Perfetto, as `kvm --trace` does."""
        import json

        tracks = {span.track + 1: span.kind for span in self.spans}
        events: list[dict[str, Any]] = [
            {"ph": "M", "name": "thread_name", "pid": 1, "tid": track, "args": {"name": kind}}
            for track, kind in tracks.items()
        ]
        events += map(_trace_event, self.spans)
        with open(path, "w", encoding="utf-8") as file:
            json.dump({"displayTimeUnit": "ns", "traceEvents": events}, file)

    def __str__(self) -> str:
        """A row for each kernel, and for each kind of transfer."""
        counts: Counter[tuple[str, str, str]] = Counter()
        seconds = dict.fromkeys((span[:3] for span in self.spans if span.kind != "wait"), 0.0)
        for span in self.spans:
            if span.kind != "wait":
                counts[span[:3]] += 1
                seconds[span[:3]] += span.seconds
        rows = [("kind", "name", "device", "count", "ms")]
        rows += [(*key, str(counts[key]), f"{1e3 * total:.3f}") for key, total in seconds.items()]
        rows.append(("elapsed", "", "", "", f"{1e3 * self.seconds:.3f}"))
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        return "\n".join("  ".join(map("{:{}{}}".format, row, "<<<>>", widths)) for row in rows)

    def _switch(self, records: bool) -> None:
        """A VM has one timeline, so what it has recorded goes to all of ours that were running."""
        handle = self._vm._handle
        with _lock:
            sharing = [each for each in _running if each._vm is self._vm]
            _running[:] = [each for each in _running if each is not self] + [self] * records
            try:
                spans = [_span(*fields) for fields in handle.pause_timeline()]
            finally:
                if any(each._vm is self._vm for each in _running):
                    handle.resume_timeline()
            for each in sharing:
                each.spans += spans


def _span(kind: int, name: str, device: str, start_ns: int, duration_ns: int, *rest: Any) -> Span:
    return Span(_KINDS[kind], name, device, start_ns / 1e9, duration_ns / 1e9, *rest)


def _trace_event(span: Span) -> dict[str, Any]:
    details: dict[str, Any] = {"device": span.device or "host"}
    if span.kind in _AMOUNTS:
        details[_AMOUNTS[span.kind]] = span.amount
    if span.kind == "translate":
        details["cache_hit"] = span.cache_hit
    times = {"ts": round(1e6 * span.start, 3), "dur": round(1e6 * span.seconds, 3)}
    return {"ph": "X", "cat": span.kind, "name": span.name, "pid": 1, "tid": span.track + 1, **times, "args": details}


def _forget_parent() -> None:
    global _lock
    _lock = threading.Lock()
    _running.clear()


os.register_at_fork(after_in_child=_forget_parent)
