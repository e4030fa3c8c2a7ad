"""Read and write YAML. No other module imports the library, so every file meets the same limits.

A few hundred bytes of aliases can stand for gigabytes, and deep nesting overflows the stack. Both are measured while
the file is parsed, before any value is built.
"""

import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from numbers import Number
from pathlib import Path
from typing import Any, Self

import yaml

from cohlab.models.errors import UserError

MAX_BYTES = 1_000_000
MAX_VALUES = 50_000  # keys, scalars, lists and mappings
MAX_SCALAR = 50_000  # characters
MAX_DEPTH = 30

_TOO_DEEP = f"Values are nested over {MAX_DEPTH} deep, too deep for settings."
_TOO_MANY = f"With any aliases written out, it has over {MAX_VALUES:,} values or {MAX_BYTES:,} characters."

Key = str | int  # of a mapping, or an index into a list
Pairs = list[tuple[yaml.Node, yaml.Node]]


class LocatedError(UserError):
    """A mistake whose message already says where in a file it is."""


@dataclass(frozen=True)
class YamlFile:
    """The content of a YAML file, which knows the line of each of its keys."""

    name: str  # for messages
    content: Any
    _root: yaml.Node | None = None

    @classmethod
    def read(cls, source: Path | str, typed: bool = False) -> Self:
        """Read a file, or text in braces as it can be typed after a key.

        Scalars stay text, for Hydra's grammar: YAML 1.1 does not read 1e-3 as a number, and reads `no` as false.
        `typed` gives them YAML's own types, for files that a program wrote.
        """
        stream: str | bytes
        if isinstance(source, str) and source.startswith("{") and source.endswith("}"):
            name = source if len(source) <= 60 else f"{source[:56]}...}}"
            stream = source
        else:
            name = os.path.expanduser(source)
            stream = _first_bytes(name)
        if len(stream) > MAX_BYTES:
            raise UserError(f"{name} is over {MAX_BYTES:,} bytes, too large for a file of settings.")
        try:
            loader = _Loader(stream, name, typed)
            root = loader.get_single_node()
            if root is None:
                return cls(name, None)
            return cls(name, loader.construct_document(root) if typed else _node_as_text(root), root)
        except UserError:
            raise
        except (yaml.YAMLError, ValueError, OverflowError) as error:  # the last two for an escape such as \UFFFFFFFF
            raise _syntax_error(name, error) from error

    @classmethod
    def of(cls, content: Mapping[str, Any], name: str) -> Self:
        """Return what a file with this Python content would give: the same limits hold, and scalars become text."""
        count = 0

        def as_text(value: Any, depth: int) -> Any:
            nonlocal count
            count += 1
            if depth > MAX_DEPTH or count > MAX_VALUES:
                raise LocatedError(f"{name}: {_TOO_DEEP if depth > MAX_DEPTH else _TOO_MANY}")
            if isinstance(value, Mapping):
                return {str(key): as_text(item, depth + 1) for key, item in value.items()}
            if isinstance(value, list | tuple):
                return [as_text(item, depth + 1) for item in value]
            if value is None:
                return "null"
            if isinstance(value, bool):
                return str(value).lower()
            return str(value) if isinstance(value, Number | os.PathLike) else value

        return cls(name, as_text(content, 1))

    def line_of(self, *keys: Key) -> int | None:
        """Return the line of the entry that `keys` lead to, or of the last one on the way. Python content has none."""
        if self._root is None:
            return None
        node = start = self._root
        for key in keys:
            entry = _entries(node).get(key)
            if entry is None:
                break
            start, node = entry
        return int(start.start_mark.line) + 1

    def error(self, keys: Sequence[Key], cause: str) -> UserError:
        """Return the error for a mistake in the entry that `keys` lead to."""
        if line := self.line_of(*keys):
            return LocatedError(f"{self.name}, line {line}: {cause}")
        place = f", at {' > '.join(map(str, keys))}" if keys else ""
        return LocatedError(f"{self.name}{place}: {cause}")

    @contextmanager
    def locating(self, *keys: Key) -> Iterator[None]:
        """Give a `UserError` that is raised within the place of this entry, unless it has a place already."""
        try:
            yield
        except LocatedError:
            raise
        except UserError as error:
            raise self.error(keys, str(error)) from error


def read_yaml(source: Path | str, typed: bool = False) -> Any:
    """Return the content of a file, or of text in braces. `YamlFile.read` explains `typed`."""
    return YamlFile.read(source, typed).content


def dump_yaml(content: Any) -> str:
    """Return plain data as YAML, with its keys in their order and without aliases."""
    return yaml.dump(content, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: Any) -> bool:
        return True


@dataclass(frozen=True)
class _Size:
    """How large a node is with its aliases written out."""

    values: int
    characters: int
    depth: int


class _Loader(yaml.SafeLoader):
    """Parses within the limits, refuses repeated keys, and resolves merge keys (`<<`)."""

    def __init__(self, stream: str | bytes, name: str, typed: bool) -> None:
        super().__init__(stream)
        self._name = name
        self._typed = typed
        self._depth = 0
        self._values = 0  # so far, with aliases written out
        self._characters = 0
        self._sizes: dict[yaml.Node, _Size] = {}  # of the nodes that are complete

    def compose_node(self, parent: yaml.Node | None, index: Any) -> yaml.Node:
        event = self.peek_event()
        if self._depth >= MAX_DEPTH:
            raise self._refusal(event, _TOO_DEEP)
        values_before, characters_before = self._values, self._characters
        self._depth += 1
        node = super().compose_node(parent, index)
        self._depth -= 1
        assert node is not None

        if isinstance(event, yaml.AliasEvent):
            self._count_alias(event, node)
        else:
            self._count_node(node)
            depth = 1 + max((self._sizes[child].depth for child in _children(node)), default=0)
            self._sizes[node] = _Size(self._values - values_before, self._characters - characters_before, depth)
        if self._values > MAX_VALUES or self._characters > MAX_BYTES:
            raise self._refusal(event, _TOO_MANY)
        if isinstance(event, yaml.MappingStartEvent):
            self._finish_mapping(node)
        return node

    def construct_object(self, node: yaml.Node, deep: bool = False) -> Any:
        try:
            return super().construct_object(node, deep)
        except (ValueError, LookupError, AttributeError, OverflowError) as error:  # as for the date 2020-13-45
            kind = node.tag.rpartition(":")[2]
            raise self._refusal(node, f"This is no valid {kind}. If it is text, put it in quotes.") from error

    def _count_alias(self, event: yaml.AliasEvent, node: yaml.Node) -> None:
        size = self._sizes.get(node)
        if size is None:
            raise self._refusal(event, "An alias stands within the value that it names.")
        if self._depth + size.depth > MAX_DEPTH:
            raise self._refusal(event, _TOO_DEEP)
        self._values += size.values
        self._characters += size.characters

    def _count_node(self, node: yaml.Node) -> None:
        self._values += 1
        if isinstance(node, yaml.ScalarNode):
            if len(node.value) > MAX_SCALAR:
                raise self._refusal(node, f"A value has over {MAX_SCALAR:,} characters.")
            self._characters += len(node.value)

    def _finish_mapping(self, node: Any) -> None:
        if node.flow_style and not self._typed:
            node.value = _rejoin_sweeps(node.value)
        names = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise self._refusal(key, "A key must be a name, not a list or a mapping.")
            if key.value in names:
                raise self._refusal(key, f"'{key.value[:60]}' is given twice.")
            names.add(key.value)
        self.flatten_mapping(node)  # puts the merged entries first, so that the mapping's own override them

    def _refusal(self, place: Any, cause: str) -> UserError:
        return LocatedError(f"{self._name}, line {place.start_mark.line + 1}: {cause}")


def _rejoin_sweeps(pairs: Pairs) -> Pairs:
    """Put a sweep back together. Within braces YAML cuts it at its commas, and takes each piece for an empty key."""
    joined: Pairs = []
    for key, value in pairs:
        is_piece = isinstance(key, yaml.ScalarNode) and value.start_mark.index == value.end_mark.index
        if is_piece and joined and isinstance(joined[-1][1], yaml.ScalarNode):
            name, start = joined.pop()  # `start` is not changed, since an alias may share it
            joined.append((name, yaml.ScalarNode(start.tag, f"{start.value},{key.value}", start.start_mark)))
        else:
            joined.append((key, value))
    return joined


def _children(node: yaml.Node) -> list[yaml.Node]:
    if isinstance(node, yaml.MappingNode):
        return [child for pair in node.value for child in pair]
    return list(node.value) if isinstance(node, yaml.SequenceNode) else []


def _entries(node: yaml.Node) -> dict[Key, tuple[yaml.Node, yaml.Node]]:
    """Return, for each key of a mapping or index of a list, the node at which its entry starts and its value."""
    if isinstance(node, yaml.MappingNode):
        return {key.value: (key, value) for key, value in node.value}
    return {index: (item, item) for index, item in enumerate(_children(node))}


def _node_as_text(node: yaml.Node) -> Any:
    if isinstance(node, yaml.MappingNode):
        return {key.value: _node_as_text(value) for key, value in node.value}
    if isinstance(node, yaml.SequenceNode):
        return [_node_as_text(item) for item in node.value]
    return node.value


def _first_bytes(path: str) -> bytes:
    """Read one byte more than is allowed. The size on disk would not do: a pipe has none."""
    try:
        with open(path, "rb") as file:
            return file.read(MAX_BYTES + 1)
    except OSError as error:
        raise UserError(f"Cannot read {path[:300]}: {error.strerror}.") from error


def _syntax_error(name: str, error: Exception) -> UserError:
    if not isinstance(error, yaml.MarkedYAMLError) or error.problem_mark is None:
        return LocatedError(f"{name} is not valid YAML: {' '.join(str(error).split())[:200]}")
    cause = str(error.problem)[:200]
    if error.context and error.context_mark:
        cause += f" ({error.context[:200]}, line {error.context_mark.line + 1})"
    return LocatedError(f"{name}, line {error.problem_mark.line + 1}: This is not valid YAML: {cause}.")
