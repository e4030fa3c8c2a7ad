"""What Python source says without being run: the names that it imports, and a hash of its code alone."""

import ast
import warnings
from collections.abc import Iterator
from functools import lru_cache
from hashlib import sha256

IMPORTERS = ("import_module", "__import__")
_REMARKS = ("kind", "type_comment", "type_ignores")


def parsed(text: str) -> ast.Module | None:
    """None for a broken file, which is an error only if it is run."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text)
    except (SyntaxError, ValueError, RecursionError):
        return None


@lru_cache(1024)
def imported_names(text: str, package: str = "") -> tuple[str, ...]:
    """Every dotted name that an import anywhere in `text` may load. Relative ones are seen from `package`.

    `from a import b` gives `a` and `a.b`, and `a.*` stands for all that the package `a` holds.
    """
    names: list[str] = []
    for node in ast.walk(tree) if (tree := parsed(text)) else ():
        if isinstance(node, ast.Import):
            names += [each.name for each in node.names]
        elif isinstance(node, ast.ImportFrom):
            above = _absolute("." * node.level + (node.module or ""), package)
            names += [above, *(f"{above}.{each.name}" for each in node.names)]
        elif isinstance(node, ast.Call) and getattr(node.func, "attr", getattr(node.func, "id", "")) in IMPORTERS:
            names += _called_for(node, package)
    return tuple(each for each in names if each.partition(".")[0])


def _called_for(call: ast.Call, package: str) -> Iterator[str]:
    """A name that is computed may be any in this package, or in one that its fixed part names."""
    for name in call.args[:1]:
        fixed = [each.value for each in ast.walk(name) if isinstance(each, ast.Constant)]
        if isinstance(name, ast.Constant):
            yield _absolute(str(name.value), package)
        else:
            yield f"{package}.*"
            yield from (f"{_absolute(str(each).rpartition('.')[0], package)}.*" for each in fixed)


def _absolute(name: str, package: str) -> str:
    """Empty for a name whose dots lead above the top package."""
    rest, parts = name.lstrip("."), package.split(".") if package else []
    if not (level := len(name) - len(rest)):
        return name
    return ".".join(filter(None, [*parts[: len(parts) + 1 - level], rest])) if level <= len(parts) else ""


def levels_up(text: str) -> int:
    """The most dots that start a relative import."""
    nodes = ast.walk(tree) if (tree := parsed(text)) else ()
    return max((each.level for each in nodes if isinstance(each, ast.ImportFrom)), default=0)


@lru_cache(1024)
def code_hash(text: str) -> str:
    """The same for any comments, layout and docstrings, and under every Python; empty if there is nothing else."""
    tree = parsed(text)
    if tree and all(map(_does_nothing, tree.body)):
        return ""
    return sha256(("\n".join(_words(tree)) if tree else text).encode()).hexdigest()


def _words(tree: ast.AST) -> Iterator[str]:
    """Unlike `ast.dump` this leaves out empty fields, since each Python adds some."""
    pending: list[object] = [tree]
    while pending:
        if isinstance(node := pending.pop(), list):
            kept = [each for each in node if not _does_nothing(each)]
            yield f"[{len(kept)}"
            pending += kept
        elif isinstance(node, ast.AST):
            fields = {name: value for name, value in ast.iter_fields(node) if value not in (None, [])}
            if isinstance(node, ast.JoinedStr):  # some versions add empty pieces to an f-string
                fields = {"values": [each for each in node.values if getattr(each, "value", None) != ""]}
            names = sorted(fields.keys() - _REMARKS)
            yield " ".join([type(node).__name__, *names])
            pending += [fields[each] for each in names]
        else:
            yield hex(node) if type(node) is int else ascii(node)


def _does_nothing(node: object) -> bool:
    return isinstance(node, ast.Pass) or (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant))
