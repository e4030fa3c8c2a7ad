"""YAML is read within limits, and a mistake in it gets its line."""

from pathlib import Path

import pytest

from cohlab.models.errors import UserError
from cohlab.platform.config.grammar import parse
from cohlab.platform.config.model_yaml import ModelYaml
from cohlab.platform.config.yaml_files import YamlFile, dump_yaml, read_yaml
from cohlab.platform.trained.exported_folder import read_config

EXPERIMENT = """\
# a comment
small: &small {epochs: 2, filters: choice(8, 16)}
systems:
  CNN:
    <<: *small
    epochs: 3
metrics:
  - tau
  - pmr
"""


def aliases(first, level, levels=9, copies=9):
    """Return YAML in which each entry holds several aliases of the one before."""
    lines = [f"a0: &a0 {first}"]
    for number in range(1, levels):
        lines.append(f"a{number}: &a{number} " + level % ", ".join([f"*a{number - 1}"] * copies))
    return "\n".join(lines)


REFUSED = {
    "aliases of lists": (aliases("[x]", "[%s]"), "aliases written out"),
    "aliases of merges": (aliases("{x: 1}", "{<<: [%s]}"), "aliases written out"),
    "aliases of long text": (aliases("x" * 20_000, "[%s]", levels=3), "aliases written out"),
    "depth by aliases": (aliases("[x]", "[%s]", levels=100, copies=1), "nested over"),
    "an alias of itself": ("a: &a [*a]", "within the value that it names"),
    "deep lists": ("a: " + "[" * 5000 + "]" * 5000, "nested over"),
    "deep mappings": ("a: " + "{a: " * 5000 + "1" + "}" * 5000, "nested over"),
    "deep blocks": ("- " * 5000 + "x", "nested over"),
    "a long value": ("a: 1" + ":1" * 30_000, "characters"),
    "a large file": ("#" * 1_000_001, "too large"),
    "a repeated key": ("a: 1\nb: 2\na: 3", "line 3: 'a' is given twice"),
    "a list as a key": ("a: 1\n[b]: 2", "line 2: A key must be a name"),
    "a merge of a scalar": ("a: 1\n<<: 2", "line 2: This is not valid YAML"),
    "a tab": ("a:\n\tb: 1", "line 2: This is not valid YAML"),
    "an impossible escape": ('a: "\\UFFFFFFFF"', "not valid YAML"),
    "a control character": ("a: \0", "not valid YAML"),
}


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Path("paper.yaml")


@pytest.mark.parametrize("read", [ModelYaml.read, read_config], ids=["space", "config"])
@pytest.mark.parametrize("case", REFUSED)
def test_a_bad_file_gets_a_short_refusal(path, read, case):
    text, cause = REFUSED[case]
    path.write_text(text)
    with pytest.raises(UserError, match=cause) as refusal:
        read(path)
    assert len(str(refusal.value)) < 300


@pytest.mark.parametrize("text", ["{a: " * 5000 + "}" * 5000, "{" + aliases("[x]", "[%s]").replace("\n", ", ") + "}"])
def test_yaml_in_braces_has_the_same_limits(text):
    with pytest.raises(UserError, match=r"nested over|aliases written out") as refusal:
        read_yaml(text)
    assert len(str(refusal.value)) < 300


@pytest.mark.parametrize(
    "text", ["[" * 5000, "choice(" * 500 + "1" + ")" * 500, "[']'," * 2000, "1," * 20_000, "=" * 9000]
)
def test_a_deep_or_long_value_gets_a_short_refusal(text):
    with pytest.raises(UserError, match=r"model\.filters") as refusal:
        parse("model.filters", text)
    assert len(str(refusal.value)) < 500


def test_brackets_in_quotes_are_not_nesting():
    assert parse("model.name", "'" + "(" * 50 + "'") == "(" * 50


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_anchors_and_merge_keys_work_and_each_entry_has_its_line(path, encoding):
    path.write_text(EXPERIMENT, encoding, newline="\r\n")
    file = YamlFile.read(path)
    assert file.content["systems"] == {"CNN": {"epochs": "3", "filters": "choice(8,16)"}}
    assert file.content["small"]["epochs"] == "2"
    assert file.line_of("systems", "CNN", "epochs") == 6
    assert file.line_of("systems", "CNN", "filters") == 2
    assert file.line_of("systems", "CNN", "absent") == 4
    assert file.line_of("metrics", 1) == 9


def test_an_error_gets_the_innermost_place(path):
    path.write_text(EXPERIMENT)
    file = YamlFile.read(path)
    with pytest.raises(UserError) as refusal, file.locating("systems"), file.locating("systems", "CNN", "epochs"):
        raise UserError("Too few.")
    assert str(refusal.value) == "paper.yaml, line 6: Too few."


def test_python_content_reads_as_its_file_would(path):
    content = {"seeds": 5, "keep": True, "base": None, "metrics": ["tau"], "rate": 0.5}
    path.write_text(dump_yaml(content))
    file = YamlFile.of(content, "the experiment")
    assert file.content == read_yaml(path)
    assert read_yaml(path, typed=True) == content
    assert str(file.error(["metrics", 0], "Unknown.")) == "the experiment, at metrics > 0: Unknown."
    content["itself"] = content
    with pytest.raises(UserError, match="nested over"):
        YamlFile.of(content, "the experiment")


@pytest.mark.parametrize("value", ["2020-13-45", "!!bool perhaps", "!!python/name:os.getcwd ''", "9" * 5000])
def test_a_value_that_is_not_of_its_type_gets_its_line(path, value):
    path.write_text(f"model: dcm\nseed: {value}")
    with pytest.raises(UserError, match="line 2"):
        read_config(path)
