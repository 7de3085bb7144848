"""Gathers the site for MkDocs. Pages keep their paths in the repository, so links hold in both.

The navigation is the README's table of pages, and the reference follows `__all__`.
"""

import csv
import re
from pathlib import Path

import griffe
from mkdocs.config.defaults import MkDocsConfig
from mkdocs.structure.files import File, Files

ROOT = Path(__file__).parents[2]
RESULTS = ROOT / "benchmarks" / "results"
COPIED = ["README.md", "CHANGELOG.md", *(f"docs/**/*.{end}" for end in ("md", "png", "svg", "css"))]


def on_files(files: Files, config: MkDocsConfig) -> Files:
    site = Files([file for file in files if file.src_dir != config.docs_dir])  # the theme's own
    copied = [path for pattern in COPIED for path in sorted(ROOT.glob(pattern))]
    for path in [*copied, *RESULTS.glob("*/*.csv")]:
        site.append(File(address(path), str(ROOT), config.site_dir, config.use_directory_urls))
    reference, results = reference_pages(), result_pages()
    for name, text in (reference | results).items():
        site.append(File.generated(config, name, content=text))

    sections = readme_sections()
    listed = {"README.md"}.union(*sections.values())
    others = [name for name in map(address, copied) if name.endswith(".md") and name not in listed]
    sections |= {"Every name": list(reference), "Full results": list(results), "More": others}
    config.nav = ["README.md", *({title: pages} for title, pages in sections.items() if pages)]
    return site


def on_page_markdown(markdown: str, **_: object) -> str:
    """GitHub needs a bar escaped in a table's code, but here the backslash would show."""
    return re.sub(r"^\|.*", lambda row: row[0].replace(r"\|", "|"), markdown, flags=re.MULTILINE)


def address(path: Path) -> str:
    return path.relative_to(ROOT).as_posix()


def readme_sections() -> dict[str, list[str]]:
    """For each row of the README's table of pages, its first cell and the pages that it links."""
    table = (ROOT / "README.md").read_text(encoding="utf-8").split("## Documentation")[1]
    rows = re.findall(r"^\| (.+?) \|(.*\]\(.*)", table, re.MULTILINE)
    return {title: re.findall(r"\]\((.+?\.md)\)", links) for title, links in rows}


def reference_pages() -> dict[str, str]:
    package = griffe.load("ctreemi", search_paths=[ROOT])
    modules = [name for name in package.exports if package.members[name].kind.value == "module"]
    # scikit-learn is optional, so its module is not in `__all__`.
    names = ["ctreemi", *(f"ctreemi.{name}" for name in [*modules, "sklearn"])]
    return {f"reference/{name}.md": f"# {name}\n\n::: {name}\n" for name in names}


def result_pages() -> dict[str, str]:
    """Each folder's method, followed by its tables."""
    pages = {}
    for folder in [RESULTS, *sorted(path for path in RESULTS.iterdir() if path.is_dir())]:
        method = folder / "README.md"
        text = method.read_text(encoding="utf-8") if method.exists() else f"# {folder.name}\n"
        tables = sorted(folder.glob("*.csv"), key=lambda path: path.stem)
        pages[address(method)] = "\n".join([text, *map(as_markdown, tables)])
    return pages


def as_markdown(path: Path) -> str:
    title, setting, *lines = path.read_text(encoding="utf-8").splitlines()
    header, *rows = csv.reader(lines)
    table = "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
    source = f"[{path.name}]({path.name}). {setting.removeprefix('# ')}."
    return f"## {title.removeprefix('# ')}\n\n{source}\n\n{table}\n"
