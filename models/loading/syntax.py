"""What Python source says without being run: the names that it imports, and a hash of its code alone."""

import ast
import warnings
from collections.abc import Iterator
from functools import lru_cache
from hashlib import sha256

IMPORT_FUNCTIONS = ("import_module", "__import__")
_IGNORED_FIELDS = ("kind", "type_comment", "type_ignores")  # of syntax nodes; they do not affect what code does


def parsed(text: str) -> ast.Module | None:
    """Return the syntax tree, or None for a broken file, which is an error only if it is run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None


def nodes(text: str) -> Iterator[ast.AST]:
    """Yield every node of the syntax tree; a broken file has none."""
    if tree := parsed(text):
        yield from ast.walk(tree)


@lru_cache(1024)
def imported_names(text: str, package: str = "") -> tuple[str, ...]:
    """Return every dotted name that an import anywhere in `text` may load. Relative ones are seen from `package`.

    `from a import b` gives `a` and `a.b`, and `a.*` stands for all that the package `a` holds.
    """
    names: list[str] = []
    for node in nodes(text):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = _absolute_name("." * node.level + (node.module or ""), package)
            names += [module, *(f"{module}.{alias.name}" for alias in node.names)]
        elif isinstance(node, ast.Call) and _function_name(node) in IMPORT_FUNCTIONS and node.args:
            names += _names_imported_by_call(node.args[0], package)
    return tuple(name for name in names if name.partition(".")[0])


def _function_name(call: ast.Call) -> str:
    """Return `f` for `f(...)` and for `module.f(...)`."""
    if isinstance(call.func, ast.Attribute):
        return call.func.attr
    return call.func.id if isinstance(call.func, ast.Name) else ""


def _names_imported_by_call(argument: ast.expr, package: str) -> Iterator[str]:
    """Yield what `import_module(argument)` may load.

    A computed name may be any module of this package, or of a package that a constant in it names.
    """
    if isinstance(argument, ast.Constant):
        yield _absolute_name(str(argument.value), package)
        return
    yield f"{package}.*"
    for node in ast.walk(argument):
        if isinstance(node, ast.Constant):
            named_package = str(node.value).rpartition(".")[0]
            yield f"{_absolute_name(named_package, package)}.*"


def _absolute_name(name: str, package: str) -> str:
    """Resolve a name's leading dots from `package`. The result is empty if they lead above the top package."""
    without_dots = name.lstrip(".")
    dots = len(name) - len(without_dots)
    if not dots:
        return name
    package_parts = package.split(".") if package else []
    if dots > len(package_parts):
        return ""
    parts = package_parts[: len(package_parts) + 1 - dots]
    return ".".join([*parts, without_dots] if without_dots else parts)


def levels_up(text: str) -> int:
    """Return the most dots that start any relative import in `text`."""
    return max((node.level for node in nodes(text) if isinstance(node, ast.ImportFrom)), default=0)


@lru_cache(1024)
def code_hash(text: str) -> str:
    """Hash code without its comments, layout and docstrings, alike under every Python. Empty if there is no code."""
    tree = parsed(text)
    if tree and all(map(_does_nothing, tree.body)):
        return ""
    return sha256(("\n".join(_describe_nodes(tree)) if tree else text).encode()).hexdigest()


def _describe_nodes(tree: ast.AST) -> Iterator[str]:
    """Yield a line for each node. Unlike `ast.dump` this leaves out empty fields, since each Python adds some."""
    pending: list[object] = [tree]
    while pending:
        if isinstance(node := pending.pop(), list):
            kept = [item for item in node if not _does_nothing(item)]
            yield f"[{len(kept)}"
            pending += kept
        elif isinstance(node, ast.AST):
            fields = {name: value for name, value in ast.iter_fields(node) if value not in (None, [])}
            if isinstance(node, ast.JoinedStr):  # some versions add empty pieces to an f-string
                fields = {"values": [piece for piece in node.values if getattr(piece, "value", None) != ""]}
            names = sorted(fields.keys() - _IGNORED_FIELDS)
            yield " ".join([type(node).__name__, *names])
            pending += [fields[name] for name in names]
        else:
            yield hex(node) if type(node) is int else ascii(node)


def _does_nothing(node: object) -> bool:
    """Return whether a statement is `pass`, a docstring or another bare constant."""
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
