import ast
import importlib
import subprocess
import sys
from pathlib import Path

import pytest

import ctreemi


def test_type_checkers_see_the_names_that_programs_get():
    source = ast.parse(Path(ctreemi.__file__).read_text("utf-8"))
    declared = {
        alias.name: node.module
        for node in ast.walk(source)
        if isinstance(node, ast.ImportFrom) and node.module.startswith("ctreemi")
        for alias in node.names
    }
    assert sorted(declared) == sorted(ctreemi.__all__)
    for name, module in declared.items():
        assert getattr(ctreemi, name) is getattr(importlib.import_module(module), name)


def test_an_unknown_name():
    with pytest.raises(AttributeError, match="'ctreemi' has no attribute 'ctre'"):
        ctreemi.ctre  # noqa: B018


def test_names_are_listed_before_they_are_loaded():
    script = "import ctreemi, sys; print(*dir(ctreemi)); print(*sys.modules)"
    printed = subprocess.check_output([sys.executable, "-P", "-c", script], encoding="utf-8")
    names, modules = map(str.split, printed.splitlines())
    assert {*ctreemi.__all__, "__version__"} <= set(names)
    assert "pandas" not in modules
