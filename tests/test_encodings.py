"""No text is read or written in the machine's own encoding, which on Windows is not UTF-8.

ruff's PLW1514 covers `open`, but sees a path's methods only where it can infer the type.
"""

import ast
from pathlib import Path

import ctreemi

ROOT = Path(__file__).parent.parent
ENCODING_POSITION = {"read_text": 0, "write_text": 1}


def lacks_encoding(call):
    keywords = {keyword.arg for keyword in call.keywords}
    method = getattr(call.func, "attr", None)
    if "encoding" in keywords:
        return False
    if method in ENCODING_POSITION:
        return len(call.args) <= ENCODING_POSITION[method]
    return method in ("run", "Popen", "check_output") and "text" in keywords


def test_every_call_names_its_encoding():
    folders = [Path(ctreemi.__file__).parent, ROOT / "tests", ROOT / "benchmarks"]
    lacking = [
        f"{file}:{node.lineno}"
        for folder in folders
        for file in folder.rglob("*.py")
        for node in ast.walk(ast.parse(file.read_bytes()))
        if isinstance(node, ast.Call) and lacks_encoding(node)
    ]
    assert lacking == []
