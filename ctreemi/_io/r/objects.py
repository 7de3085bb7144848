"""The objects in an R file. rdata parses it, and only the parts that are used are converted."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from ctreemi._base.checks import require

# rdata has no name for three of R's codes, which occur in the environments of a mids object's
# formulas: a package, the base namespace and an unbound value. Each is laid out as one that it has.
_LACKING_CODES = {248: "NAMESPACE", 250: "BASEENV", 252: "BASEENV"}
_LENDING = threading.Lock()
_LATIN_1, _UTF_8 = 1 << 2, 1 << 3  # flags of a string


class RObject(NamedTuple):
    parsed: Any
    encoding: str  # of strings that do not declare one

    @property
    def kind(self) -> str:
        """As R's sources name it: "REAL", "INT", "LGL", "STR", "VEC" for a list, and so on."""
        return str(self.parsed.info.type.name)

    @property
    def classes(self) -> list[str]:
        return self.attribute_values("class")

    def values(self) -> Any:
        """A list of strings and None, or an array, which is masked where an integer is NA."""
        if self.kind == "STR":
            return [self._text(string) for string in self.parsed.value]
        return self.parsed.value

    def elements(self) -> list["RObject"]:
        return [self._part(one) for one in self.parsed.value] if self.kind == "VEC" else []

    def element(self, name: str) -> "RObject | None":
        found = dict(zip(self.attribute_values("names"), self.elements(), strict=False)).get(name)
        return None if found is None or found.kind == "NILVALUE" else found

    def attribute(self, name: str) -> "RObject | None":
        return self.pairs(self.parsed.attributes).get(name)

    def attribute_values(self, name: str) -> list[Any]:
        """Empty if there is no such attribute, or it is no vector."""
        found = self.attribute(name)
        if found is None or found.kind not in ("STR", "REAL", "INT", "LGL"):
            return []
        return list(found.values() if found.kind == "STR" else found.values().tolist())

    def pairs(self, link: Any) -> dict[str, "RObject"]:
        """A linked list of named objects, as R keeps attributes and a saved workspace."""
        found = {}
        while link is not None and link.info.type.name == "LIST":
            found[str(self._text(self._part(link.tag).parsed.value))] = self._part(link.value[0])
            link = link.value[1]
        return found

    def _part(self, parsed: Any) -> "RObject":
        return RObject(parsed.referenced_object or parsed, self.encoding)

    def _text(self, string: Any) -> str | None:
        if string.value is None:
            return None
        flags = string.info.gp
        # R takes Latin-1 to mean Windows's superset of it.
        declared = "utf-8" if flags & _UTF_8 else "cp1252" if flags & _LATIN_1 else self.encoding
        return str(string.value.decode(declared))


def parse_r(file: Path) -> RObject:
    parser = require("rdata", "files").parser
    known = parser.DEFAULT_ALTREP_MAP
    compact_forms = {
        **known,
        b"wrap_list": known[b"wrap_real"],
        b"deferred_string": lambda state: _numbers_as_text(known[b"deferred_string"], state),
    }
    with _lacking_codes(parser.RObjectType), warnings.catch_warnings(action="ignore"):
        found = parser.parse_file(file, altrep_constructor_dict=compact_forms)
    native = found.extra.encoding
    return RObject(found.object, "utf-8" if native in (None, "ANSI_X3.4-1968") else native)


@contextmanager
def _lacking_codes(kinds: Any) -> Iterator[None]:
    """Have rdata's enum answer for them, in this thread and for as long as it reads.

    The parser has no hook of its own, so this sets the one that every enum has.
    """
    reader = threading.get_ident()

    def stand_in(code: int) -> Any:
        if threading.get_ident() == reader and code in _LACKING_CODES:
            return kinds[_LACKING_CODES[code]]
        return None

    with _LENDING:
        kinds._missing_ = stand_in
        try:
            yield
        finally:
            del kinds._missing_


def _numbers_as_text(expand: Any, state: Any) -> Any:
    """The result of as.character on numbers, in which rdata would spell NA as "nan"."""
    numbers = state.value[0]
    numbers.value = np.ma.filled(numbers.value.astype(np.float64), np.nan)
    info, strings = expand(state)
    for position in np.flatnonzero(np.isnan(numbers.value)):
        strings[position].value = None
    return info, strings
