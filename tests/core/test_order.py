"""The kernels are one translation unit, so nothing but this test keeps their folders in order."""

import re
from pathlib import Path

import pytest

CORE = Path(__file__).parents[2] / "ctreemi" / "_core"
ORDER = [
    *("base", "table", "regression", "influence", "node", "tests", "split", "fitted", "scores"),
    *("select", "grow", "forest", "impute", "api"),
]
pytestmark = pytest.mark.skipif(not CORE.is_dir(), reason="needs the sources")

_TEXT = re.compile(r'(?s)""".*?"""|\bf?b?"(?:[^"\n\\]|\\.)*"|#[^\n]*')
_DEFINITION = re.compile(r"(?m)^(?:c?p?def|ctypedef)\b[^\n(=\[]*?(\w+) *[(:=\[]|^(\w+) =")
_ENUM = re.compile(r"(?m)^cp?def enum\b.*\n((?: +.*\n)+)")
_PYTHON = re.compile(r"(?m)^def |\bclass\b|\b(?:object|dict|list|tuple|str|PyObject)\b|\bc?np\.")


def included():
    return re.findall(r'include "(\w+)/(\w+)\.pxi"', (CORE / "kernels.pyx").read_text("utf-8"))


def code_of(folder):
    texts = [path.read_text("utf-8") for path in sorted((CORE / folder).glob("*.pxi"))]
    return _TEXT.sub("", "\n".join(texts))


def defined_in(code):
    names = {first or second for first, second in _DEFINITION.findall(code)} - {"enum"}
    return names | {
        name for body in _ENUM.findall(code) for name in re.findall(r"(?m)^ +(\w+)", body)
    }


def uses_of(names, code):
    """Calls and values count, but not a local variable or a field of the same name."""
    declared = re.compile(
        r"(?m)^ +(?:cdef )?(?:const )?\w+\** [\w, ]+(?: =|$)|[(,]\s*(?:const )?\w+\** \w+"
    )
    own = {word for line in declared.findall(code) for word in re.findall(r"\b[a-z_]\w*", line)}
    words = set(re.findall(r"(?<![\w.*])\w+", code)) - own
    return names & (words | set(re.findall(r"(?<![\w.*])(\w+)\(", code)))


def test_each_file_is_included_once_and_in_order():
    files = included()
    assert sorted(files) == sorted((path.parent.name, path.stem) for path in CORE.glob("*/*.pxi"))
    places = [ORDER.index(folder) for folder, _ in files]
    assert places == sorted(places)
    assert dict(reversed(files)) == dict.fromkeys(ORDER, "types")


@pytest.mark.parametrize("folder", ORDER[:-1])
def test_a_folder_uses_only_those_before_it(folder):
    later = set().union(*(defined_in(code_of(one)) for one in ORDER[ORDER.index(folder) + 1 :]))
    assert uses_of(later, code_of(folder)) == set()


@pytest.mark.parametrize("folder", ORDER[:-1])
def test_only_the_api_reads_python_objects(folder):
    assert _PYTHON.findall(code_of(folder)) == []


def test_the_check_sees_functions_types_and_constants():
    earlier = defined_in(code_of("fitted"))
    assert {"add_records", "Record", "make_leaf"} <= uses_of(earlier, code_of("grow") + "make_leaf")
    assert "MAXIMUM" in uses_of(defined_in(code_of("node")), code_of("tests"))
    assert _PYTHON.search(code_of("api"))
