"""Each public name is documented, and each example runs and prints what it shows, digit for digit.

So examples must show no digit that depends on the machine, as those of an imputed value can.
"""

import doctest
import inspect
import re
from functools import cached_property

import pytest
from examples import EXAMPLE, PAGES

import ctreemi
import ctreemi.sklearn

# Their examples read a file that is the user's own.
NEED_A_FILE = {"ctreemi.read_table", "ctreemi.read_imputations"}


@pytest.mark.parametrize(
    "page", [page for page, text in PAGES.items() if EXAMPLE.search(text)], ids=lambda p: p.name
)
def test_examples(page, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for code, shown in EXAMPLE.findall(PAGES[page]):
        exec(compile(code, page.name, "exec"), namespace)
        printed = capsys.readouterr().out
        if shown:
            assert printed.split() == shown.split()


def is_ours(thing):
    return getattr(thing, "__module__", "").startswith("ctreemi")


def is_property(thing):
    return isinstance(thing, property | cached_property)


def public_names(owner, prefix):
    """Each function, class, method and property, with its path and its owner."""
    bases = filter(is_ours, owner.__mro__) if inspect.isclass(owner) else [owner]
    members = [name for base in bases for name in vars(base) if name[0] != "_"]
    for name in getattr(owner, "__all__", members):
        # A module loads its names on first use; a class must show its properties, not run them.
        read = getattr if inspect.ismodule(owner) else inspect.getattr_static
        thing, path = read(owner, name), f"{prefix}.{name}"
        thing = getattr(thing, "__func__", thing)
        if inspect.ismodule(thing):
            if thing.__name__ == path:
                yield from public_names(thing, path)
        elif is_property(thing) or (callable(thing) and is_ours(thing)):
            yield thing, (path, owner)
            if inspect.isclass(thing):
                yield from public_names(thing, path)


PUBLIC = dict(
    [*public_names(ctreemi, "ctreemi"), *public_names(ctreemi.sklearn, "ctreemi.sklearn")]
)


def docstring(thing):
    return inspect.cleandoc(thing.__doc__ or "")


def lacks(thing):
    """What its docstring leaves out. A property needs only a description."""
    summary, *rest = re.split(r"^(\w[\w ]*)\n-{3,}\n", docstring(thing), flags=re.MULTILINE)
    sections = dict(zip(rest[::2], rest[1::2], strict=True))
    lacking = [] if summary.strip() else ["a description"]
    if is_property(thing):
        return lacking
    if ">>>" not in sections.get("Examples", ""):
        lacking.append("an example")
    # Users get a result or a warning, and never construct one: it has no parameters to describe.
    is_result = "Attributes" in sections and "Parameters" not in sections
    if inspect.isclass(thing) and (is_result or issubclass(thing, Warning)):
        return lacking
    signature = inspect.signature(thing)
    entries = re.findall(r"^[^\s:][^:\n]*", sections.get("Parameters", ""), re.MULTILINE)
    described = {"self", "cls", *re.findall(r"\w+", " ".join(entries))}
    lacking += [f"the parameter {name}" for name in signature.parameters if name not in described]
    returns = not inspect.isclass(thing) and signature.return_annotation is not None
    if returns and not sections.keys() & {"Returns", "Yields"}:
        lacking.append("what it returns")
    return lacking


def test_every_public_name_is_documented():
    lacking = [f"{path}: {', '.join(lacks(it))}" for it, (path, _) in PUBLIC.items() if lacks(it)]
    assert not lacking, "\n".join(lacking)


def test_a_thin_docstring_is_noticed():
    def scale(table, factor) -> float:
        """Scale it.

        Parameters
        ----------
        table : table
            Each value is multiplied by factor.
        """

    assert lacks(scale) == ["an example", "the parameter factor", "what it returns"]


@pytest.mark.parametrize(
    ("thing", "owner"),
    [
        pytest.param(thing, owner, id=path)
        for thing, (path, owner) in PUBLIC.items()
        if ">>>" in docstring(thing) and path not in NEED_A_FILE
    ],
)
def test_docstring_examples(thing, owner, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text = docstring(thing)
    if inspect.isclass(owner):  # a method's example goes on from its class's
        text = f"{docstring(owner)}\n\n{text}"
    example = doctest.DocTestParser().get_doctest(text, {"ctreemi": ctreemi}, "docstring", None, 0)
    runner, failures = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS), []
    runner.run(example, out=failures.append)
    assert not failures, "".join(failures)
