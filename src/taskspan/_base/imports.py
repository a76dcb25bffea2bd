"""Waits for the application to import a module, so that it can be patched without being imported first."""

import importlib.util
import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any


class ImportWatcher:
    """Calls functions once their modules have loaded. It is in `sys.meta_path` only while it waits for one."""

    def __init__(self) -> None:
        self._waiting: dict[str, list[Callable[[], object]]] = {}
        self._finding: set[str] = set()

    def when_imported(self, name: str, callback: Callable[[], object], *, is_installed: bool = False) -> None:
        """Call `callback` now if the module has been imported, and otherwise when it is. It must not raise.

        A package that cannot be found now is not waited for, unless the caller says that it `is_installed`.
        """
        if sys.modules.get(name):
            callback()
        elif is_installed or _is_installed(name.partition(".")[0]):
            self._waiting.setdefault(name, []).append(callback)
            if self not in sys.meta_path:
                sys.meta_path.insert(0, self)

    def stop(self) -> None:
        """Forget the functions that have not been called yet."""
        self._waiting.clear()
        if self in sys.meta_path:
            # A new list, since an import in another thread may be going through the old one.
            sys.meta_path = [finder for finder in sys.meta_path if finder is not self]

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        """Have the other finders find a module that is waited for, and put a loader of ours in its spec."""
        if name not in self._waiting or name in self._finding:
            return None
        self._finding.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self._finding.discard(name)
        if spec and spec.loader:
            spec.loader = _Loader(spec, self._loaded)  # type: ignore[assignment]
        return spec

    def _loaded(self, name: str) -> None:
        for callback in self._waiting.pop(name, []):
            callback()
        if not self._waiting:
            self.stop()


class _Loader:
    """Stands in for a module's loader. It puts the real loader back, runs it, and then calls `when_loaded`."""

    def __init__(self, spec: ModuleSpec, when_loaded: Callable[[str], None]) -> None:
        self._spec = spec
        self._when_loaded = when_loaded
        self._loader: Any = spec.loader

    def __getattr__(self, name: str) -> Any:
        return getattr(self._loader, name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._when_loaded(self._spec.name)


def _is_installed(package: str) -> bool:
    if package in sys.modules:
        # An entry of `None` is how a program forbids an import.
        return sys.modules[package] is not None
    return importlib.util.find_spec(package) is not None
