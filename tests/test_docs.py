"""Checks that the links, anchors and source paths in all Markdown files lead somewhere."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest
from markdown_it import MarkdownIt
from markdown_it.tree import SyntaxTreeNode

from harness.processes import ROOT

FOLDERS = ("benchmarks", "docs", "examples", "harness", "icsl_stream", "ops", "tests", "topics")
PAGES = sorted([*ROOT.glob("*.md"), *(p for name in FOLDERS for p in (ROOT / name).rglob("*.md"))])

# A path in one of those folders, or that of any Python file, which may start inside the package.
SOURCE_PATH = re.compile(rf"(?<![\w./-])(?:(?:{'|'.join(FOLDERS)})/[\w./-]*|\w[\w/]*\.py\b)")
MODULE_COMMAND = re.compile(r"python -m ([\w.]+)")
PYTHON_NAME = re.compile(r"(?!.*\.py$)\w+(?:\.\w+)*")


def nodes(page: Path, *types: str) -> list[SyntaxTreeNode]:
    tree = SyntaxTreeNode(MarkdownIt("commonmark").enable("table").parse(page.read_text()))
    return [node for node in tree.walk() if node.type in types]


def text_of(node: SyntaxTreeNode) -> str:
    return "".join(each.content for each in node.walk() if each.type in ("text", "code_inline"))


def anchors(page: Path) -> Iterator[str]:
    """The anchors that GitHub gives to the page's headings."""
    seen: Counter[str] = Counter()
    for heading in nodes(page, "heading"):
        slug = re.sub(r"[^\w -]", "", text_of(heading).lower()).replace(" ", "-")
        yield f"{slug}-{seen[slug]}" if seen[slug] else slug
        seen[slug] += 1


def relative_links(page: Path) -> Iterator[tuple[str, Path, str]]:
    """Each link's text, file and anchor."""
    for node in nodes(page, "link", "image"):
        url = urlsplit(unquote(str(node.attrs.get("href") or node.attrs["src"])))
        if not url.scheme:
            target = page.parent / url.path if url.path else page
            yield text_of(node), target.resolve(), url.fragment


def defines(source: Path, dotted_name: str) -> bool:
    code = source.read_text()
    return all(
        re.search(rf"(?m)^ *(?:class|def|async def) {name}\b|^{name}\b.* = ", code)
        for name in dotted_name.split(".")
    )


def problems(page: Path) -> Iterator[str]:
    for text, target, anchor in relative_links(page):
        if not target.exists():
            yield f"no file {target.name}"
        elif anchor and anchor not in anchors(target):
            yield f"no heading #{anchor} in {target.name}"
        elif target.suffix == ".py" and PYTHON_NAME.fullmatch(text) and not defines(target, text):
            yield f"no {text} in {target.name}"
    for node in nodes(page, "code_inline", "fence"):
        for path in SOURCE_PATH.findall(node.content):
            if not any((start / path).exists() for start in (ROOT, ROOT / "icsl_stream")):
                yield f"no path {path}"
        for module in MODULE_COMMAND.findall(node.content):
            stem = ROOT / module.replace(".", "/")
            if not (stem.with_suffix(".py").exists() or (stem / "__main__.py").exists()):
                yield f"no module {module}"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_all_that_a_page_names_exists(page):
    assert list(problems(page)) == []


def test_the_pages_that_code_names_exist():
    sources = [path for name in FOLDERS for path in (ROOT / name).rglob("*")]
    code = "".join(path.read_text() for path in sources if path.suffix in (".py", ".yml"))
    pages = set(re.findall(r"(?<![\w/])docs/[\w/-]+\.\w+", code))
    assert pages
    assert [page for page in pages if not (ROOT / page).exists()] == []


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[a](other.md#the-max_ids-cap), [b](other.md#twice-1), [c](#top)", []),
        ("[`Thing.run`](thing.py), [the source](thing.py), <https://example.com/x#y>", []),
        ("`tests/test_docs.py`, `engine/pipeline.py`, `python -m benchmarks`, `rows.csv`", []),
        ("`[a](not-a-link.md)`", []),
        ("[a](gone.md)", ["no file gone.md"]),
        ("![a](gone.png)", ["no file gone.png"]),
        ("[a][b]\n\n[b]: gone.md", ["no file gone.md"]),
        ("| a |\n|---|\n| [b](#gone) |", ["no heading #gone in page.md"]),
        ("[a](other.md#a-comment)", ["no heading #a-comment in other.md"]),
        ("[`Thing.walk`](thing.py)", ["no Thing.walk in thing.py"]),
        ("`engine/gone.py`", ["no path engine/gone.py"]),
        ("```sh\nops/gone --port 1\n```", ["no path ops/gone"]),
        ("`python -m benchmarks.gone`", ["no module benchmarks.gone"]),
    ],
)
def test_each_kind_of_mistake_is_found(tmp_path, text, expected):
    other = "# The `max_ids` cap!\n## Twice\n## Twice\n```sh\n# a comment\n```\n"
    (tmp_path / "other.md").write_text(other)
    (tmp_path / "thing.py").write_text("class Thing:\n    def run(self): ...\n")
    (tmp_path / "page.md").write_text(f"# Top\n\n{text}\n")
    assert list(problems(tmp_path / "page.md")) == expected
