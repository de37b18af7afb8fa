"""A Sphinx extension that tidies the pages and the docstrings of the API reference."""

import json
import re
from pathlib import Path
from typing import Any

from docutils import nodes

PUBLISHED_PAGE = r"\]\(https://github\.com/[\w.-]+/[\w.-]+/blob/main/book/"


def unfold_parameters(
    app: Any, what: str, name: str, obj: Any, options: Any, lines: list[str]
) -> None:
    """Read ``name : text`` as a description; numpydoc would take the text for a type."""
    lines[:] = re.sub(r"(?m)^([\w*, ]+) : ", r"\1\n    ", "\n".join(lines)).split("\n")


def escape_math(app: Any, what: str, name: str, obj: Any, options: Any, lines: list[str]) -> None:
    """Keep plain text such as ``|z|``, ``a*b`` and ``normal_`` from being read as markup."""

    def escape(match: re.Match[str]) -> str:
        code, plural, starred_argument, sign = match.groups()
        if code:
            return f"{code}\\ {plural}" if plural else code
        return starred_argument or "\\" + sign

    paragraphs = "\n".join(lines).split("\n\n")
    for i, paragraph in enumerate(paragraphs):
        if ">>>" not in paragraph and not (i and paragraphs[i - 1].endswith("::")):
            paragraphs[i] = re.sub(r"(?m)(`+[^`]+`+)(\w*)|(^\*+\w+)|([|*]|_\b)", escape, paragraph)
    lines[:] = "\n\n".join(paragraphs).split("\n")


def local_links(app: Any, page: str, source: list[str]) -> None:
    """A published chapter links to pages on GitHub, for Colab's sake. The book has its own."""
    if page.startswith("notebooks/"):
        source[0] = re.sub(PUBLISHED_PAGE, "](../book/", source[0])


def drop_thebe(app: Any, page: str, template: str, context: dict[str, Any], doctree: Any) -> None:
    """Thebe is switched off, yet its scripts are added twice and raise an error on every page."""
    scripts = context["script_files"]
    scripts[:] = [s for s in scripts if "thebe" not in f"{s.filename}{s.attributes}".lower()]


def label_folds(app: Any, doctree: Any, page: str) -> None:
    """Print drops HTML, and with it the word that marks a hint or an answer: put that back."""
    if app.builder.format == "latex":
        for raw in list(doctree.findall(nodes.raw)):
            if match := re.search(r"<summary>([^<]+)</summary>", raw.astext()):
                raw.replace_self(nodes.paragraph("", "", nodes.emphasis(text=f"{match[1]}:")))


def wrap_sources(app: Any, error: Exception | None) -> None:
    """A page opened as a file may not fetch its notebook, but may load it as a script."""
    for path in list(Path(app.outdir, "_sources").rglob("*")):
        if path.suffix in (".ipynb", ".md"):
            text = json.dumps(path.read_bytes().decode())
            Path(f"{path}.js").write_text(f"saveFile({json.dumps(path.name)}, {text});")


def setup(app: Any) -> dict[str, bool]:
    app.connect("autodoc-process-docstring", unfold_parameters, priority=100)
    app.connect("autodoc-process-docstring", escape_math, priority=200)
    app.connect("source-read", local_links)
    app.connect("html-page-context", drop_thebe, priority=900)
    app.connect("doctree-resolved", label_folds)
    app.connect("build-finished", wrap_sources)
    return {"parallel_read_safe": True}
