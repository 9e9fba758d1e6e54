"""Makes ccwatch see a Mac, on Linux. docs/macos.md says what is simulated.

The product has no switch for this. ``environment.create`` makes a virtual environment whose every
process calls ``install``. From then on the product's modules, and no others, are given a Mac's
``sys``, ``os``, ``select``, ``fcntl``, ``socket`` and ``psutil``.
"""

import builtins
import sys
from importlib import import_module
from importlib.machinery import PathFinder, SourceFileLoader

_PRODUCT = ("watchd", "ccwatch_cli", "ccwatch_mcp")
#: For each module, the one here that has a function of its name, which makes the stand-in.
_STAND_INS = {
    "sys": "system",
    "os": "system",
    "fcntl": "system",
    "socket": "system",
    "select": "events",
    "psutil": "processes",
}
_made = {}


def _import(name, globals=None, locals=None, fromlist=(), level=0):
    if name == "inotify_simple":
        raise ModuleNotFoundError(name)
    if name not in _STAND_INS or level:
        return builtins.__import__(name, globals, locals, fromlist, level)
    if name not in _made:
        _made[name] = getattr(import_module(f"{__name__}.{_STAND_INS[name]}"), f"mac_{name}")()
    return _made[name]


class _Loader(SourceFileLoader):
    def exec_module(self, module):
        from simulated_mac.system import mac_open

        module.__builtins__ = vars(builtins) | {"__import__": _import, "open": mac_open}
        super().exec_module(module)


class _Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name.partition(".")[0] not in _PRODUCT:
            return None
        if (spec := PathFinder.find_spec(name, path)) and spec.origin:
            spec.loader = _Loader(name, spec.origin)
        return spec


def install():
    if _Finder not in sys.meta_path:
        sys.meta_path.insert(0, _Finder)
