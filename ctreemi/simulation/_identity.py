"""A study's identity: digests of what its functions compute, which are the same in any process.

The user's own code is followed into every value that it uses. Installed libraries are only named.
"""

import builtins
import copyreg
import hashlib
import importlib
import importlib.util
import re
import sys
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cache, cached_property
from pathlib import Path
from types import CellType, CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ctreemi.simulation import _bytecode as bytecode

_IMMUTABLE_TYPE = 1 << 8  # the flag of a class that is written in C
_SCALARS = (type(None), type(...), bool, int, float, complex, str)
# These reach values by names that are known only when the code runs.
_DYNAMIC = (eval, exec, globals, __import__, importlib.import_module, sys.modules)
# What Python notes in a class or a module about its source, or adds to it later.
_BOOKKEEPING = re.compile(
    r"_abc_impl|__(doc|module|qualname|dict|weakref|firstlineno|static_attributes|slotnames"
    r"|annotat\w+|dataclass_fields|builtins|cached|file|loader|path|spec|warningregistry)__"
)


class Identity(NamedTuple):
    digests: dict[str, str]  # by the name of a function, or of a global value
    unknown: list[str]  # the names that hold something whose state cannot be read


def identify(functions: Mapping[str, Any]) -> Identity:
    """Digest each of these functions, and each global value that they reach."""
    walk, identity = _Walk(functions), Identity({}, [])
    while walk.pending:
        label, value = walk.pending.popleft()
        try:
            identity.digests[label] = _hashed(walk.digest(value).encode())
        except Exception as error:  # an object that cannot be pickled may raise anything
            identity.unknown.append(f"{label} ({error})")
    return identity


class _Walk:
    """A global value stands in a digest by its label, and waits for a digest of its own.

    So a change can be named, and functions that call each other are read once.
    """

    def __init__(self, functions: Mapping[str, Any]) -> None:
        self.pending = deque(functions.items())
        self._labels: dict[tuple[int, str], str] = {}
        self._namesakes: Counter[str] = Counter()
        self._open: dict[int, int] = {}  # the depth of each value that is being read
        self._done: dict[int, tuple[str, Any]] = {}  # holding a value keeps its id from reuse

    def digest(self, value: Any) -> str:
        if type(value) in _SCALARS:
            return repr(value)
        if id(value) in self._open:
            return f"up {len(self._open) - self._open[id(value)]}"
        if id(value) not in self._done:
            self._open[id(value)] = len(self._open)
            try:
                self._done[id(value)] = _hashed(self._content(value)), value
            finally:
                del self._open[id(value)]
        return self._done[id(value)][0]

    def _content(self, value: Any) -> bytes:
        if type(value) is bytes:
            return b"bytes " + value
        parts = value if type(value) in (list, tuple) else self._parts(value)
        return " ".join([type(value).__name__, *map(self.digest, parts)]).encode()

    def _parts(self, value: Any) -> list[Any]:
        if type(value) in (dict, MappingProxyType):
            return list(value.items())
        if isinstance(value, set | frozenset):
            return [type(value), sorted(map(self.digest, value)), _attributes(value)]
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, CodeType):
            return bytecode.operations(value)
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, type):
            if not _is_own_class(value):
                return [value.__module__, value.__qualname__]
            return [value.__name__, type(value), value.__bases__, _attributes(value)]
        if isinstance(
            value, pd.DataFrame | pd.Series | pd.Index | pd.api.extensions.ExtensionArray
        ):
            return [type(value), *_pandas_parts(value)]
        if type(value) is np.ndarray:
            cells = value.tolist() if value.dtype.kind in "OVT" else _hashed(value.tobytes())
            return [str(value.dtype), value.shape, cells]
        return _wrapper_parts(value) or _object_parts(value)

    def _function(self, function: FunctionType) -> list[Any]:
        parts: list[Any] = [function.__name__, function.__code__]
        module = function.__globals__.get("__name__")
        if _is_own(module):
            parts.append(sorted(set(self._globals(function.__code__, function.__globals__))))
        elif _library_name(function, function.__module__):
            return [module, *parts]
        given = function.__defaults__, function.__kwdefaults__, function.__closure__
        return [*parts, *given, _attributes(function)]

    def _globals(self, code: CodeType, namespace: dict[str, Any]) -> Iterator[str]:
        texts = list(bytecode.texts(code))
        for name, *attributes in bytecode.global_reads(code):
            if isinstance(namespace.get(name), str):
                texts.append(namespace[name])
            yield from self._read(namespace, name, attributes)
        for text in texts:
            for name in _names_in_expression(text):
                if name in namespace:
                    yield from self._read(namespace, name, [])
        for imported in bytecode.imports(code):
            yield from self._imported(imported, namespace.get("__package__"))

    def _read(self, namespace: dict[str, Any], name: str, attributes: list[str]) -> Iterator[str]:
        """Of the user's module, `module.name` takes only that name."""
        value = namespace.get(name, vars(builtins).get(name))
        inner = vars(value) if isinstance(value, ModuleType) and attributes else {}
        taken = inner.get(attributes[0]) if inner else None
        if any(one is dynamic for one in (value, taken) for dynamic in _DYNAMIC):
            raise TypeError(f"it uses {'.'.join([name, *attributes[:1]])}")
        if inner and attributes[0] in inner and _is_own(inner.get("__name__")):
            yield from self._read(inner, attributes[0], attributes[1:])
        elif name in namespace:
            yield self._label(namespace, name)

    def _imported(self, imported: bytecode.Import, package: str | None) -> Iterator[str]:
        name = importlib.util.resolve_name(imported.module, package)
        top = name.partition(".")[0]
        if not _is_own(top) or (top not in sys.modules and not importlib.util.find_spec(top)):
            return
        module = __import__(name, fromlist=imported.names)
        for one in imported.names:
            yield from self._read(vars(module), one, [])
        if not imported.names:
            yield self.digest(module)

    def _module(self, module: ModuleType) -> list[Any]:
        if not _is_own(module.__name__):
            return [module.__name__]
        return [self._label(vars(module), name) for name, _ in _attributes(module)]

    def _label(self, namespace: dict[str, Any], name: str) -> str:
        # Without the module's name, which differs when a script is imported.
        key = id(namespace), name
        if key not in self._labels:
            self._namesakes[name] += 1
            count = self._namesakes[name]
            self._labels[key] = repr(name) if count == 1 else f"{name!r} ({count})"
            self.pending.append((self._labels[key], namespace[name]))
        return self._labels[key]


def _pandas_parts(value: Any) -> list[Any]:
    """The cells and labels. How pandas lays them out, and what it has cached, vary with use."""
    if isinstance(value, pd.DataFrame):
        return [value.columns, value.index, value.attrs, *(one.array for _, one in value.items())]
    if isinstance(value, pd.Series):
        return [value.name, value.index, value.attrs, value.array]
    if isinstance(value, pd.Index):
        return [list(value.names), value.to_flat_index().array]
    if isinstance(value, pd.Categorical):
        return [value.categories, value.ordered, value.codes]
    plain = isinstance(value, pd.arrays.NumpyExtensionArray) or isinstance(value.dtype, np.dtype)
    return [str(value.dtype), np.asarray(value, None if plain else object)]


def _wrapper_parts(value: Any) -> list[Any]:
    """What Python's own holders of functions and values hold. Pickling does not show it."""
    if isinstance(value, CellType):
        with suppress(ValueError):
            return [value.cell_contents]
        return ["empty", "cell"]
    if isinstance(value, MethodType):
        return [value.__func__, value.__self__]
    if isinstance(value, staticmethod | classmethod):
        return [value.__func__]
    if isinstance(value, property):
        return [value.fget, value.fset, value.fdel]
    if isinstance(value, cached_property):
        return [value.func]
    return []


def _object_parts(value: Any) -> list[Any]:
    """What pickling would take to rebuild an object."""
    kind = type(value)
    # Such as scipy's `norm`, or NumPy's global random state, which each distribution holds.
    if name := _library_name(value, kind.__module__):
        return [kind.__module__, name]
    reducer = copyreg.dispatch_table.get(kind)
    reduced: Any = reducer(value) if reducer else value.__reduce_ex__(4)
    if not isinstance(reduced, str):
        parts = [list(part) if isinstance(part, Iterator) else part for part in reduced]
        if len(parts) > 2 and type(parts[2]) is dict:
            parts[2] = sorted(parts[2].items(), key=lambda item: str(item[0]))
        # The user's class may leave out of its pickle what still matters here.
        return [kind, *parts, _attributes(value) if _is_own_class(kind) else None]
    if hasattr(value, "__wrapped__"):  # as by functools.cache
        return [kind, value.__wrapped__]
    module = getattr(value, "__module__", None)
    # NumPy gives that ending to a Python function that it has made a ufunc.
    if (callable(value) and module and _is_own(module)) or reduced.endswith("(vectorized)"):
        raise TypeError(f"{reduced} is compiled")
    return [module, reduced]


def _attributes(value: Any) -> list[tuple[str, Any]]:
    own = getattr(value, "__dict__", {})
    return [(name, own[name]) for name in sorted(own) if not _BOOKKEEPING.fullmatch(name)]


def _names_in_expression(text: str) -> list[str]:
    """The global names that a library may look up: in a query, or in a formula with calls."""
    return re.findall(r"\w+" if "~" in text and "(" in text else r"(?<=@)\w+", text)


def _library_name(value: Any, module: str) -> str | None:
    """The name under which a library's module holds this very object."""
    # A prompt keeps its last result in builtins.
    if module == "builtins" or module not in sys.modules or _is_own(module):
        return None
    return next((name for name, one in vars(sys.modules[module]).items() if one is value), None)


def _is_own_class(kind: type) -> bool:
    """A class made by `exec` or by a factory may give a library as its module, which lacks it."""
    if kind.__flags__ & _IMMUTABLE_TYPE:
        return _is_own(kind.__module__)
    library = getattr(sys.modules.get(kind.__module__), "__dict__", {})
    return _is_own(kind.__module__) or kind.__qualname__.partition(".")[0] not in library


def _is_own(module: str | None) -> bool:
    """Whether a module is the user's: neither Python's, nor installed, nor ctreemi."""
    top = (module or "__main__").partition(".")[0]
    if top == "ctreemi":
        return False
    if top == "__main__":
        return True
    loaded = sys.modules.get(top)
    spec = getattr(loaded, "__spec__", None) if loaded else importlib.util.find_spec(top)
    if spec is None:
        return top not in sys.stdlib_module_names
    if spec.origin in ("built-in", "frozen"):
        return False
    location = spec.origin or next(iter(spec.submodule_search_locations or ()), "")
    return not _is_installed(top, location)


@cache
def _is_installed(package: str, location: str) -> bool:
    path = Path(location)
    if package in sys.stdlib_module_names and path.is_relative_to(sys.base_prefix):
        return True
    if not {"site-packages", "dist-packages"}.isdisjoint(path.parts):
        return True
    # Elsewhere, as after `pip install --target`, the installer's list of files tells.
    folder = path.parent.parent if path.stem == "__init__" else path.parent
    listed = re.compile(rf"^{re.escape(package)}[/.]".encode(), re.MULTILINE)
    return any(listed.search(record.read_bytes()) for record in folder.glob("*.dist-info/RECORD"))


def _hashed(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:32]
