"""Run each page's `sh` and `python` blocks, in order, in an empty directory.

Blocks marked `text` or `py` need something that the reader has: a file, a GPU or a long wait.
"""

import re
import shlex
from pathlib import Path

import pytest

from eosplug.cli import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
CODE_BLOCK = re.compile(r"^```(sh|python|csv|toml)(?: (\S+))?\n(.*?)^```", re.DOTALL | re.MULTILINE)
# tests/exporters runs the pages on hosts, which need compilers.
RUNNABLE_PAGES = [
    page for page in PAGES if page.parent.name != "hosts" and CODE_BLOCK.search(page.read_text("utf-8"))
]


def get_page_id(page):
    return str(page.relative_to(ROOT))


@pytest.mark.parametrize("page", RUNNABLE_PAGES, ids=get_page_id)
def test_snippets_run(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "examples").symlink_to(ROOT / "examples")
    namespace = {}
    for language, file_name, code in CODE_BLOCK.findall(page.read_text("utf-8")):
        if file_name:
            Path(file_name).write_text(code, "utf-8")
        elif language == "python":
            exec(code, namespace)
        elif language == "sh":
            for line in code.replace("\\\n", " ").splitlines():
                program, *arguments = shlex.split(line, comments=True)
                assert program == "eosplug" and main(arguments) == 0, line


@pytest.mark.parametrize("page", PAGES, ids=get_page_id)
def test_links_resolve(page):
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]
