"""The examples in the README and the manual run."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import multiway as mw

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(python|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples_run(page, tmp_path, monkeypatch, run):
    """A page's blocks run in order, in a folder that holds the sample tables as CSV files."""
    monkeypatch.chdir(tmp_path)
    for name in mw.datasets.names():
        shutil.copy(mw.datasets.path(name), tmp_path)
    namespace = {"__name__": "__main__"}
    for language, code in BLOCK.findall(page.read_text("utf-8")):
        if language == "python":
            exec(compile(code, page.name, "exec"), namespace)
            continue
        for command in re.findall(
            r"^(?:\$ )?multiway (.*)", code.replace("\\\n", " "), re.MULTILINE
        ):
            result = run(*shlex.split(command, comments=True))
            assert result.status == 0, f"multiway {command}: {result.err}"
