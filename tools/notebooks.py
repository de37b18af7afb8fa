"""A chapter's two forms: the author's draft, and the committed notebook with its key."""

import ast
import copy
import json
import re
import tomllib
from pathlib import Path

from nbformat import NotebookNode, from_dict
from nbformat.v4 import new_code_cell, new_markdown_cell

from usutils.teaching.exercises import Exercise

from .sphinx_course import PUBLISHED_PAGE

ROOT = Path(__file__).resolve().parents[1]
UNCOMPARED = "nbval-ignore-output"
MAX_OUTPUT = 2500  # characters
KEY_PARTS = ("solution", "check", "wrong", "right")
GENERATED = ("setup", "badge", "guide", "tally")
TITLES = {  # Colab folds a cell under its title
    "claim": "# @title Tests of what the text says\n",
    "hide-input": "# @title Code\n",
}

SETUP = """\
# @title Set-up: installs the course's package where it is missing, as on Colab
import importlib.util
import subprocess
import sys

if importlib.util.find_spec("usutils") is None:
    repository = "{repository}"
    if not repository:
        raise SystemExit(
            "The course's package, usutils, is missing. Put the git address "
            "of your copy of the course between the quotes after "
            "`repository =` and run this cell again."
        )
    pip = [sys.executable, "-m", "pip", "install", "-q"]
    subprocess.check_call([*pip, "git+" + repository])
    importlib.invalidate_caches()

from usutils import teaching

teaching.use_style()"""

GUIDE = """\
> **How exercises work.** Write your answer in the cell above `lab.check`, then run both.
> Later cells ask for it as `lab.{name}`. That is your version once it passes, and the
> course's until then, so you can skip a step and come back."""


def chapters() -> list[Path]:
    """Return the course's notebooks, in order."""
    return sorted((ROOT / "notebooks").glob("*.ipynb"))


def repository() -> str:
    """Return the course's ``ADDRESS@COMMIT``, which is empty until someone publishes it."""
    return tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["tool"]["course"][
        "repository"
    ]


def tagged(cell: NotebookNode, *tags: str) -> bool:
    """Tell whether a cell has any of the tags."""
    return not set(tags).isdisjoint(cell.metadata.get("tags", []))


def exercises(notebook: NotebookNode) -> list[NotebookNode]:
    """Return the cells in which a student answers."""
    return [cell for cell in notebook.cells if tagged(cell, "exercise")]


def defined(source: str) -> list[str]:
    """Return the names that a cell's outermost statements define or import."""
    names = []
    for node in ast.parse(source).body:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            names.append(node.name)
        elif isinstance(node, ast.Import | ast.ImportFrom):
            names += [alias.asname or alias.name for alias in node.names]
        elif isinstance(node, ast.Assign):
            stored = (n for target in node.targets for n in ast.walk(target))
            names += [n.id for n in stored if isinstance(n, ast.Name) and type(n.ctx) is ast.Store]
    return names


def proof(check: NotebookNode) -> NotebookNode:
    """Return a cell that proves the exercise of a `lab.check(N)` cell."""
    # By its path, since a chapter's kernel has the package but not the repository.
    prove = f"runpy.run_path({str(ROOT / 'tools' / 'proofs.py')!r})['prove']"
    return _cell("import runpy\n" + check.source.replace("lab.check(", f"{prove}(lab, "), "proof")


def with_proofs(notebook: NotebookNode) -> NotebookNode:
    """Return a copy of a notebook with a proof after each check."""
    proven = copy.deepcopy(notebook)
    proven.cells = [
        new
        for cell in proven.cells
        for new in ([cell, proof(cell)] if tagged(cell, "check") else [cell])
    ]
    return proven


def split(draft: NotebookNode) -> tuple[NotebookNode, list[Exercise]]:
    """Return a draft's notebook, and the key that holds what the student's kernel must not run."""
    notebook, key = copy.deepcopy(draft), list[Exercise]()
    cells, notebook.cells = notebook.cells, []
    while cells:
        cell = cells.pop(0)
        if tagged(cell, *KEY_PARTS):
            raise ValueError(f"This cell must directly follow an exercise's stub:\n{cell.source}")
        notebook.cells.append(cell)
        if not tagged(cell, "exercise"):
            continue
        number, parts = len(key) + 1, []
        while cells and tagged(cells[0], *KEY_PARTS):
            parts.append(cells.pop(0))
        solution, check, wrong, right = (
            [part.source for part in parts if tagged(part, tag)] for tag in KEY_PARTS
        )
        if len(solution) != 1 or len(check) != 1 or not wrong:
            raise ValueError(
                f"Exercise {number} needs, after its stub, one cell tagged `solution`, one tagged "
                "`check` and at least one tagged `wrong`."
            )
        names = [name for name in defined(cell.source) if name in defined(solution[0])]
        if not names or "trial" not in defined(check[0]):
            raise ValueError(
                f"In exercise {number}, the stub and the solution must define the same names, "
                "and the check must define `trial(rng)`."
            )
        key.append(Exercise(names, cell.source, solution[0], check[0], wrong, right))
        cell.metadata.tags = ["exercise", "raises-exception"]  # a typo does not stop Run All
        fold = (
            f"<details><summary>Solution</summary>\n\n```python\n{solution[0]}\n```\n\n</details>"
        )
        notebook.cells += [
            _cell(f"lab.check({number})", "check"),
            new_markdown_cell(fold, metadata={"tags": ["solution"]}),
        ]
    return notebook, key


def write_key(key: list[Exercise], path: Path) -> None:
    """Write a key for `usutils.teaching.exercises.read_key`; a chapter without one has no file."""
    if key:
        text = json.dumps([vars(exercise) for exercise in key], indent=1, ensure_ascii=False)
        path.write_text(text + "\n", "utf-8")
    else:
        path.unlink(missing_ok=True)


def as_draft(notebook: NotebookNode, key: list[Exercise]) -> NotebookNode:
    """Return a notebook without its generated parts, and with its key as cells."""
    draft, remaining = copy.deepcopy(notebook), iter(key)
    cells, draft.cells = draft.cells, []
    for cell in cells:
        if tagged(cell, *GENERATED) or (key and tagged(cell, *KEY_PARTS)):
            continue
        added = {"raises-exception"} if tagged(cell, "exercise") else set()
        added |= {"remove-cell"} if tagged(cell, "claim") else set()
        tags = [tag for tag in cell.metadata.get("tags", []) if tag not in added]
        cell.metadata = from_dict({"tags": tags} if tags else {})
        cell.source = _untitled(cell.source)
        draft.cells.append(cell)
        if key and tagged(cell, "exercise"):
            exercise = next(remaining)
            draft.cells += [_cell(exercise.solution, "solution"), _cell(exercise.check, "check")]
            draft.cells += [_cell(source, "wrong") for source in exercise.wrong]
            draft.cells += [_cell(source, "right") for source in exercise.right]
    return draft


def normalise(
    notebook: NotebookNode, name: str, address: str, folder: str = "notebooks"
) -> NotebookNode:
    """Return the committed form of a notebook whose file is called `name`, in `folder`."""
    cells = [c for c in copy.deepcopy(notebook.cells) if c.source.strip()]
    tally = [cell for cell in cells if tagged(cell, "tally")]
    cells = [cell for cell in cells if not tagged(cell, *GENERATED, "proof")]
    if not cells or cells[0].cell_type != "markdown" or not cells[0].source.startswith("# "):
        raise ValueError("A notebook starts with a Markdown cell that holds its `# Title`.")

    setup = _cell(SETUP.format(repository=address), "setup", "remove-cell", UNCOMPARED)
    if stubs := [i for i, cell in enumerate(cells) if tagged(cell, "exercise")]:
        setup.source += f'\nlab = teaching.Lab("{Path(name).stem}", globals())'
        guide = GUIDE.format(name=defined(cells[stubs[0]].source)[0])
        cells.insert(stubs[0], new_markdown_cell(guide, metadata={"tags": ["guide"]}))
        cells += tally or [
            new_markdown_cell("## Your progress", metadata={"tags": ["tally"]}),
            _cell("lab.tally()", "tally"),
        ]
    # Colab opens repositories on GitHub only, and has none of their other files.
    github = re.fullmatch(r"https://github\.com/([\w.-]+/[\w.-]+?)(\.git)?/?(@\w+)?", address)
    pages = f"](https://github.com/{github[1]}/blob/main/book/" if github else "](../book/"
    cells.insert(1, setup)
    if github:
        url = f"https://colab.research.google.com/github/{github[1]}/blob/main/{folder}/{name}"
        badge = new_markdown_cell(f"[▶ Open in Colab]({url})", metadata={"tags": ["badge"]})
        cells.insert(1, badge)

    for number, cell in enumerate(cells):
        cell.id = f"cell-{number}"
        tags = [*cell.metadata.get("tags", []), *["remove-cell"] * tagged(cell, "claim")]
        cell.metadata = from_dict({"tags": list(dict.fromkeys(tags))} if tags else {})
        if cell.cell_type != "code":
            cell.source = re.sub(rf"{PUBLISHED_PAGE}|\]\(\.\./book/", pages, cell.source)
            continue
        if tagged(cell, "setup", *TITLES):
            cell.metadata.update(cellView="form", jupyter={"source_hidden": True})
            if not cell.source.startswith("# @title"):
                cell.source = next(TITLES[tag] for tag in TITLES if tag in tags) + cell.source
        cell.outputs = [] if tagged(cell, UNCOMPARED) else _text_only(cell.outputs)
        # nbval compares only the cells that have been given a count.
        cell.execution_count = sum(c.cell_type == "code" for c in cells[: number + 1])
        for output in cell.outputs:
            if "execution_count" in output:
                output.execution_count = cell.execution_count

    kernel = {"display_name": "Python 3", "language": "python", "name": "python3"}
    metadata = {"kernelspec": kernel, "language_info": {"name": "python"}}
    return from_dict({"cells": cells, "metadata": metadata, "nbformat": 4, "nbformat_minor": 5})


def _cell(source: str, *tags: str) -> NotebookNode:
    return new_code_cell(source, metadata={"tags": list(tags)})


def _untitled(source: str) -> str:
    for title in TITLES.values():
        source = source.removeprefix(title)
    return source


def _text_only(outputs: list[NotebookNode]) -> list[NotebookNode]:
    kept = []
    for output in outputs:
        if output.get("name") == "stdout":
            kept.append(output)
        elif "text/plain" in output.get("data", {}):
            data = {"text/plain": output.data["text/plain"]}
            kept.append(from_dict({**output, "data": data, "metadata": {}}))
    return kept
