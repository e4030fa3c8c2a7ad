"""The manual is true: tutorials run, other commands parse, links lead somewhere, and the reference is current."""

import io
import re
import runpy
import shlex
from itertools import pairwise
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from cohlab.models.errors import UserError
from cohlab.platform.config.commands import COMMANDS
from cohlab.platform.config.requests import SHORT_NAMES, split_arguments

ROOT = Path(__file__).parents[1]
README = ROOT / "README.md"
REFERENCE = ROOT / "docs" / "reference.md"
MANUAL = sorted((ROOT / "docs").glob("*.md"))
PAGES = [README, ROOT / "CHANGELOG.md", *MANUAL]
# That of own-model.md is run by tests/models/loading, which also hides its file from the workers.
TUTORIALS = [page for page in MANUAL if "\n## Tutorial\n" in page.read_text() and page.name != "own-model.md"]
COMMAND = re.compile(r"(?:(?<![\w./-])cohlab |python -m platform\.)([a-z]+)\b(?!,)(.*)")


def page_name(page):
    return page.name


def tokens(text):
    """Yield the blocks of a Markdown text, each followed by its inline parts."""
    for block in MarkdownIt().enable("table").parse(text):
        yield block
        yield from block.children or ()


def section(page, heading):
    """Return the text from this heading to the next one of the second or third level."""
    text = page.read_text().partition(f"\n{heading}\n")[2]
    return re.split(r"\n###? ", text)[0]


def commands_in(text):
    """Yield the name and the words of each command in a shell block or in backticks."""
    for token in tokens(text):
        is_shell_block = token.type == "fence" and token.info in ("", "sh")
        if not is_shell_block and token.type != "code_inline":
            continue
        for line in token.content.splitlines():
            if match := COMMAND.search(line):
                name, arguments = match.groups()
                if line[: match.start()].endswith("'"):  # the whole command is quoted, as for `ray exec`
                    arguments = arguments.partition("'")[0]
                yield name, shlex.split(arguments, comments=True)


def check_keys(name, words):
    """Fail unless the command would take these keys, and the model these fields."""
    given = split_arguments([word for word in words if "=" in word and not word.startswith("format=")])
    keys = COMMANDS[name].keys
    request = keys.request(given)
    model = given.get("model", "dcm")
    is_built_in = model != "NAME" and not model.partition(",")[0].endswith(".py")
    if keys.model == "all" and is_built_in:
        assert {f"model.{field}" for field in request.model} <= {*keys.names(model), "epochs", "model.epochs"}


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_every_command_has_valid_keys(page):
    for name, words in commands_in(page.read_text()):
        assert name in COMMANDS
        if words:
            check_keys(name, words)


def test_a_wrong_key_in_the_docs_would_be_seen():
    text = "`cohlab tune trails=2`\n\n```\nray exec c.yaml 'python -m platform.train model.filtres=1'  # why\n```\n"
    first, second = commands_in(text)
    with pytest.raises(UserError, match="trials"):
        check_keys(*first)
    with pytest.raises(AssertionError, match="filtres"):
        check_keys(*second)


def anchors(page):
    """Return the anchors that GitHub gives to the page's headings."""
    blocks = MarkdownIt().parse(page.read_text())
    titles = [title.content for opening, title in pairwise(blocks) if opening.type == "heading_open"]
    return {re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles}


@pytest.mark.parametrize("page", PAGES, ids=page_name)
def test_links_lead_to_files_and_headings(page):
    broken = []
    for token in tokens(page.read_text()):
        link = token.attrs.get("href") or token.attrs.get("src")
        if not link or "://" in link:
            continue
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    assert {page.name for page in MANUAL} <= set(re.findall(r"\(docs/([\w-]+\.md)\)", README.read_text()))


def test_the_code_names_only_pages_that_exist():
    files = [ROOT / "cluster.yaml"]
    for folder in ("platform", "models", "benchmarks", "cluster", "search_spaces"):
        files += [path for path in (ROOT / folder).rglob("*") if path.suffix in (".py", ".yaml", ".sh", ".sbatch")]
    named = {page for path in files for page in re.findall(r"docs/[\w-]+\.md", path.read_text())}
    assert named
    assert [page for page in named if not (ROOT / page).exists()] == []


def test_the_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))
    assert REFERENCE.read_text() == script["reference"](), "run python docs/make_reference.py"


def keys_in_reference(name):
    """Return the keys that a command's section names: in its table of keys, and in its sentences on what it takes."""
    keys = set()
    for paragraph in section(REFERENCE, f"### {name}").split("\n\n"):
        if paragraph.startswith("| key |"):
            keys.update(re.findall(r"(?m)^\| `(.+?)`", paragraph))
        elif paragraph.startswith("It takes"):
            keys.update(re.findall(r"`(.+?)`", paragraph))
    return keys


def accepts(name, key):
    """Tell whether the command knows this key, whatever it says of the value."""
    try:
        COMMANDS[name].keys.request(split_arguments([f"{key}=1"]))
    except UserError as error:
        return not str(error).startswith("Unknown key")
    return True


@pytest.mark.parametrize("name", COMMANDS)
def test_the_reference_lists_exactly_the_keys_that_a_command_accepts(name):
    listed = keys_in_reference(name)
    candidates = {"model.FIELD", "no_such_key", *listed}
    for command in COMMANDS.values():
        candidates.update(SHORT_NAMES.get(key, key) for key in command.keys.options())
    assert listed == {key for key in candidates if accepts(name, key)}


@pytest.mark.parametrize("page", TUTORIALS, ids=page_name)
def test_the_tutorial_runs_as_written(page, cli, local_ray, tmp_path, monkeypatch):
    """Run its shell and Python blocks in order, in an empty folder. `RUN` stands for the id that was last printed."""
    monkeypatch.chdir(tmp_path)
    blocks = [token for token in tokens(section(page, "## Tutorial")) if token.type == "fence"]
    assert {block.info for block in blocks} == {"sh", "python"}
    run_id = ""
    python_names = {}
    for block in blocks:
        code = re.sub(r"\bRUN\b", run_id, block.content)
        if block.info == "python":
            exec(code, python_names)
            continue
        for line in code.splitlines():
            echo, _, command = line.rpartition(" | ")
            if echo:
                monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(shlex.split(echo)[1].encode())))
            status, out, err = cli(*shlex.split(command, comments=True)[1:])
            assert (status, bool(out)) == (0, True), f"{line}\n{err}"
            if printed_ids := re.findall(r"run=([0-9a-f]{32})", out):
                run_id = printed_ids[-1]
