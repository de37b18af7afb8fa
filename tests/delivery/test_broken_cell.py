"""`make book` and `make test`, on a copy of the course that has one tiny notebook."""

import shutil
import subprocess
import sys

import nbformat
import pytest

from tools.notebooks import ROOT, normalise

FILES = ["Makefile", "_config.yml", "pyproject.toml", "conftest.py"]


def tiny_course(tmp_path, code):
    for name in FILES:
        shutil.copy(ROOT / name, tmp_path)
    for name in ("tools", "book/static"):
        shutil.copytree(ROOT / name, tmp_path / name)
    (tmp_path / "_toc.yml").write_text("format: jb-book\nroot: notebooks/tiny\n")
    (tmp_path / "notebooks").mkdir()
    cells = [nbformat.v4.new_markdown_cell("# Tiny"), nbformat.v4.new_code_cell(code)]
    notebook = normalise(nbformat.v4.new_notebook(cells=cells), "tiny.ipynb", "")
    nbformat.write(notebook, tmp_path / "notebooks" / "tiny.ipynb")


def make(target, tmp_path):
    # Borrow this environment, and tell make that there is nothing to install.
    borrowed = [f"VENV={sys.prefix}", f"--assume-old={sys.prefix}/.has-{target}", "ARGS="]
    run = subprocess.run(["make", target, *borrowed], cwd=tmp_path, capture_output=True, text=True)
    return run.returncode, run.stdout + run.stderr


@pytest.mark.parametrize("target", ["book", "test"])
@pytest.mark.parametrize("code", ["x = 1 / 1", "x = 1 / 0"])
def test_a_broken_cell_fails_the_command(target, code, tmp_path):
    tiny_course(tmp_path, code)
    status, said = make(target, tmp_path)
    broken = code.endswith("0")
    assert (status != 0, "ZeroDivisionError" in said) == (broken, broken), said


def test_a_change_in_imported_code_shows_in_the_next_build(tmp_path):
    tiny_course(tmp_path, "import helper\nprint(helper.WORD)")
    for word in "anechoic", "hyperechoic":
        (tmp_path / "notebooks/helper.py").write_text(f"WORD = {word!r}")
        assert make("book", tmp_path)[0] == 0
        assert word in (tmp_path / "_build/html/notebooks/tiny.html").read_text("utf-8")
