"""A model's YAML file: its search space, its ablation factors and its presets."""

from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml

from cohlab.models.errors import UserError, unknown
from cohlab.models.loading.registry import model_type, plugin_of, yaml_of
from cohlab.platform.config.grammar import Choice, Interval, choice, parse

SECTIONS = ("space", "ablation", "presets")
MAX_BYTES = 1_000_000


class _Loader(yaml.BaseLoader):
    """Leaves every scalar as text for Hydra's grammar (YAML 1.1 does not read 1e-3 as a number)."""

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        if node.flow_style:
            node.value = _rejoined(node.value)
        names = Counter(key.value for key, _ in node.value if isinstance(key, yaml.ScalarNode))
        if repeated := [name for name, count in names.items() if count > 1]:
            raise yaml.MarkedYAMLError(problem=f"'{repeated[0]}' is given twice", problem_mark=node.start_mark)
        return super().construct_mapping(node, deep)


def _rejoined(pairs: list[tuple[yaml.Node, yaml.Node]]) -> list[tuple[yaml.Node, yaml.Node]]:
    """Within braces YAML cuts a sweep at its commas, and takes the pieces for keys that have no value."""
    joined: list[tuple[yaml.Node, yaml.Node]] = []
    for key, value in pairs:
        last = joined[-1][1] if joined else None
        if (
            isinstance(last, yaml.ScalarNode)
            and isinstance(key, yaml.ScalarNode)
            and value.start_mark.index == value.end_mark.index
        ):
            last.value += f",{key.value}"
        else:
            joined.append((key, value))
    return joined


def read_yaml(path: Path | str) -> Any:
    """Of a file; or, as typed after a key, the YAML itself if it is in braces."""
    try:
        if isinstance(path, str) and path.startswith("{") and path.endswith("}"):
            return yaml.load(path, _Loader)
        path = Path(path).expanduser()
        if path.stat().st_size > MAX_BYTES:
            raise UserError(f"{path} is over {MAX_BYTES:,} bytes, too large for a file of settings.")
        return yaml.load(path.read_bytes(), _Loader)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.") from error
    except yaml.YAMLError as error:
        raise UserError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error


@dataclass(frozen=True)
class ModelYaml:
    """The sections as written; `entry` reads one of their values."""

    space: dict[str, Any]
    ablation: dict[str, Any]
    presets: dict[str, Any]

    @classmethod
    def of_model(cls, name: str) -> "ModelYaml":
        card = cls.read(path := yaml_of(name))
        if plugin_of(name):
            fields = model_type(name).config_type.options()
            for field in card.ablation.keys() - fields.keys():
                raise unknown(f"ablation factor in {path}", field, fields)
        return card

    @classmethod
    def read(cls, path: Path | str) -> "ModelYaml":
        """A file with none of the section names is all `space`."""
        content = read_yaml(path)
        if not isinstance(content, dict) or not content:
            raise UserError(f"{path} must map field names to values, such as `filters: choice(50, 100)`.")
        if not content.keys() & SECTIONS:
            content = {"space": content}
        for name, section in content.items():
            if name not in SECTIONS:
                raise unknown(f"section in {path}", name, SECTIONS)
            if not isinstance(section, dict):
                raise UserError(f"'{name}' in {path} must map names to values.")
        for name, preset in content.get("presets", {}).items():
            if not isinstance(preset, dict) or not all(isinstance(each, str) for each in preset.values()):
                raise UserError(f"The preset '{name}' in {path} must map keys to values, as `model.epochs: 3`.")
        return cls(*(content.get(name, {}) for name in SECTIONS))

    def preset(self, name: str) -> dict[str, str]:
        """The overrides that the preset stands for."""
        if not self.presets:
            raise UserError(f"There is no preset '{name}': the model's YAML has no `presets`.")
        if name not in self.presets:
            raise unknown("preset", name, self.presets)
        return self.presets[name]


def written_space(model: str, given: str | None) -> dict[str, Any]:
    """Return the entries that `space=` stands for: a file's, none, or the model's own."""
    if given is None:
        return ModelYaml.of_model(model).space
    return {} if given.lower() == "none" else ModelYaml.read(given).space


def entry(key: str, given: Any) -> Any:
    """A value or a sweep from a YAML scalar; a YAML list is a choice."""
    if isinstance(given, str):
        return parse(key, given)
    if isinstance(given, list) and all(isinstance(each, str) for each in given):
        return choice(key, [parse(key, each) for each in given])
    raise UserError(f"{key} must be a value, a list, or a sweep such as choice(1, 2) or interval(0, 1).")


def conditional_entry(name: str, given: Any) -> tuple[Any, dict[str, Choice]]:
    """A value or a sweep, and its `when`."""
    if not isinstance(given, dict):
        return entry(name, given), {}
    conditions = given.get("when", {})
    if "values" not in given or given.keys() - {"values", "when"} or not isinstance(conditions, dict):
        raise UserError(
            f"The entry {name} has {', '.join(given) or 'nothing'}. Write choice(1, 2), "
            "interval(0, 1) or tag(log, interval(1e-4, 1e-2)), alone or as {values: ..., when: {field: value}}."
        )
    when = {other.removeprefix("model."): entry(other, each) for other, each in conditions.items()}
    if any(isinstance(each, Interval) for each in when.values()):
        raise UserError(f"The `when` of {name} must list values; it cannot hold an interval.")
    listed = {other: each if isinstance(each, Choice) else Choice((each,)) for other, each in when.items()}
    return entry(name, given["values"]), listed


def own_entries(model: str, given: str | None) -> set[str]:
    """The fields whose entries in `space=` the user wrote, rather than copied from the model's YAML."""
    if given is None:
        return set()
    built_in = {} if plugin_of(model) else ModelYaml.of_model(model).space
    entries = {name.removeprefix("model."): each for name, each in written_space(model, given).items()}
    return {name for name, each in entries.items() if each != built_in.get(name)}
