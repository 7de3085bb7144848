"""The examples in the pages and the docstrings run, and print what they show, digit for digit.

So they must show no digit that depends on the machine, as those of an imputed value can.
"""

import doctest
import inspect
import re
from pathlib import Path

import pytest

import ctreemi
import ctreemi.sklearn

ROOT = Path(__file__).parent.parent
EXAMPLE = re.compile(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)
PAGES = {
    page.name: page.read_text(encoding="utf-8")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}
# Their examples read a file that is the user's own.
NEED_A_FILE = {"ctreemi.read_table", "ctreemi.read_imputations"}


@pytest.mark.parametrize("name", [name for name, text in PAGES.items() if EXAMPLE.search(text)])
def test_examples(name, capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    namespace = {}
    for code, shown in EXAMPLE.findall(PAGES[name]):
        exec(compile(code, name, "exec"), namespace)
        printed = capsys.readouterr().out
        if shown:
            assert printed.split() == shown.split()


def public_docstrings(owner, prefix):
    for name in getattr(owner, "__all__", None) or [n for n in vars(owner) if n[0] != "_"]:
        thing, path = inspect.getattr_static(owner, name), f"{prefix}.{name}"
        if inspect.ismodule(thing):
            if thing.__name__ == path:
                yield from public_docstrings(thing, path)
        elif getattr(thing, "__module__", "ctreemi").startswith("ctreemi"):
            if ">>>" in (thing.__doc__ or "") and path not in NEED_A_FILE:
                yield thing.__doc__, path
            if inspect.isclass(thing):
                yield from public_docstrings(thing, path)


DOCSTRINGS = dict(
    [*public_docstrings(ctreemi, "ctreemi"), *public_docstrings(ctreemi.sklearn, "ctreemi.sklearn")]
)


@pytest.mark.parametrize("text", DOCSTRINGS, ids=DOCSTRINGS.values())
def test_docstring_examples(text, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    if DOCSTRINGS[text].startswith("ctreemi.Tree."):  # these go on from the class's example
        text = inspect.cleandoc(ctreemi.Tree.__doc__) + "\n\n" + text
    example = doctest.DocTestParser().get_doctest(text, {"ctreemi": ctreemi}, "docstring", None, 0)
    runner, failures = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS), []
    runner.run(example, out=failures.append)
    assert not failures, "".join(failures)
