"""Show the package's own code in a chapter, so that it is never pasted and never stale."""

import ast
import inspect
import textwrap
from typing import Any

from IPython.display import display


def show_source(code: Any, *, docstring: bool = False) -> None:
    """Show the source of a function, class or module, highlighted.

    Each docstring in `code` is cut to its first line, unless `docstring` is true.
    """
    source = textwrap.dedent(inspect.getsource(code))
    if not docstring:
        source = _shorten_docstrings(source)
    display({"text/markdown": f"````python\n{source.rstrip()}\n````"}, raw=True)


def _shorten_docstrings(source: str) -> str:
    lines = source.splitlines()
    documented = [
        (node.body[0], text)
        for node in ast.walk(ast.parse(source))
        if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef)
        and (text := ast.get_docstring(node))
    ]
    for string, text in sorted(documented, key=lambda pair: -pair[0].lineno):
        summary = f'{" " * string.col_offset}"""{text.splitlines()[0]}"""'
        lines[string.lineno - 1 : string.end_lineno] = [summary]
    return "\n".join(lines)
