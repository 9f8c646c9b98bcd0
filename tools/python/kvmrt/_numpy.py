"""NumPy, imported at its first use, since that takes a tenth of a second."""

import importlib
from typing import Any


class _Deferred:
    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, getattr(importlib.import_module("numpy"), name))


np: Any = _Deferred()
