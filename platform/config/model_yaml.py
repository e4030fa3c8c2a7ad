"""A model's YAML file: its search space, its ablation factors and its presets."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from cohlab.models.errors import UserError, unknown
from cohlab.models.loading.registry import model_type, plugin_of, yaml_of
from cohlab.platform.config.grammar import Choice, Interval, choice, parse
from cohlab.platform.config.yaml_files import YamlFile

SECTIONS = ("space", "ablation", "presets")


@dataclass(frozen=True)
class ModelYaml:
    """The three sections of a model's YAML file, unparsed. `entry` parses one of their values."""

    space: dict[str, Any]
    ablation: dict[str, Any]
    presets: dict[str, Any]

    @classmethod
    def of_model(cls, name: str) -> "ModelYaml":
        """Read the YAML file that goes with a model."""
        path = yaml_of(name)
        model_yaml = cls.read(path)
        if plugin_of(name):
            fields = model_type(name).config_type.options()
            for field in model_yaml.ablation.keys() - fields.keys():
                raise unknown(f"ablation factor in {path}", field, fields)
        return model_yaml

    @classmethod
    def read(cls, path: Path | str) -> "ModelYaml":
        """Read and check a file. One with none of the section names is a search space alone."""
        file = YamlFile.read(path)
        content = file.content
        if not isinstance(content, dict) or not content:
            raise UserError(f"{file.name} must map field names to values, such as `filters: choice(50, 100)`.")
        if not content.keys() & SECTIONS:
            content = {"space": content}
        for name, section in content.items():
            if name not in SECTIONS:
                raise file.error([name], str(unknown("section", name, SECTIONS)))
            if not isinstance(section, dict):
                raise file.error([name], f"'{name}' must map names to values.")
        for name, preset in content.get("presets", {}).items():
            if not isinstance(preset, dict) or not all(isinstance(value, str) for value in preset.values()):
                cause = f"The preset '{name}' must map keys to values, as `model.epochs: 3`."
                raise file.error(["presets", name], cause)
        return cls(*(content.get(name, {}) for name in SECTIONS))

    def preset(self, name: str) -> dict[str, str]:
        """Return the keys and values that the preset stands for."""
        if not self.presets:
            raise UserError(f"There is no preset '{name}': the model's YAML has no `presets`.")
        if name not in self.presets:
            raise unknown("preset", name, self.presets)
        return self.presets[name]


def space_entries(model: str, given: str | None) -> dict[str, Any]:
    """Return the entries that `space=` stands for: a file's, none, or the model's own."""
    if given is None:
        return ModelYaml.of_model(model).space
    return {} if given.lower() == "none" else ModelYaml.read(given).space


def entry(key: str, given: Any) -> Any:
    """Parse a YAML scalar as a value or a sweep, and a YAML list as a choice."""
    if isinstance(given, str):
        return parse(key, given)
    if isinstance(given, list) and all(isinstance(level, str) for level in given):
        return choice(key, [parse(key, level) for level in given])
    raise UserError(f"{key} must be a value, a list, or a sweep such as choice(1, 2) or interval(0, 1).")


def parse_conditional_entry(name: str, given: Any) -> tuple[Any, dict[str, Choice]]:
    """Parse an entry as a value or a sweep, and its `when` as the values that other fields must have."""
    if not isinstance(given, dict):
        return entry(name, given), {}
    conditions = given.get("when", {})
    if "values" not in given or given.keys() - {"values", "when"} or not isinstance(conditions, dict):
        raise UserError(
            f"The entry {name} has {', '.join(given) or 'nothing'}. Write choice(1, 2), "
            "interval(0, 1) or tag(log, interval(1e-4, 1e-2)), alone or as {values: ..., when: {field: value}}."
        )
    when = {other.removeprefix("model."): entry(other, values) for other, values in conditions.items()}
    if any(isinstance(values, Interval) for values in when.values()):
        raise UserError(f"The `when` of {name} must list values; it cannot hold an interval.")
    listed = {other: values if isinstance(values, Choice) else Choice((values,)) for other, values in when.items()}
    return entry(name, given["values"]), listed


def fields_written_by_user(model: str, given: str | None) -> set[str]:
    """Return the fields of `space=` whose entries differ from those in a built-in model's own YAML."""
    if given is None:
        return set()
    built_in = {} if plugin_of(model) else ModelYaml.of_model(model).space
    entries = {name.removeprefix("model."): sweep for name, sweep in space_entries(model, given).items()}
    return {name for name, sweep in entries.items() if sweep != built_in.get(name)}
