"""The pages' examples. Run this file to redraw each figure that a page both writes and shows."""

import contextlib
import re
import shutil
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[2]
# Some code, and perhaps what it prints.
EXAMPLE = re.compile(r"```python\n(.*?)```(?:\n\n```text\n(.*?)```)?", re.DOTALL)
IMAGE = re.compile(r"!\[.*?\]\((.+?)\)")
PAGES = {
    page: page.read_text(encoding="utf-8")
    for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
}


def redraw(page: Path) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        namespace: dict[str, object] = {}
        for code, _ in EXAMPLE.findall(PAGES[page]):
            exec(compile(code, page.name, "exec"), namespace)
        for shown in map(Path, IMAGE.findall(PAGES[page])):
            if Path(shown.name).exists():
                shutil.copyfile(shown.name, page.parent / shown)


if __name__ == "__main__":
    for page, text in PAGES.items():
        if IMAGE.search(text):
            redraw(page)
