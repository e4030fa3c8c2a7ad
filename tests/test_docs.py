"""The manual is true: tutorials run, other commands parse, links lead somewhere, and the reference is current."""

import io
import re
import runpy
import shlex
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

from cohlab.models.errors import UserError
from cohlab.platform.config.commands import COMMANDS
from cohlab.platform.config.requests import split_arguments

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
# That of own-model.md is run by tests/models/loading, which also hides its file from the workers.
TUTORIALS = [each for each in PAGES if "\n## Tutorial\n" in each.read_text() and each.name != "own-model.md"]
COMMAND = re.compile(r"(?:(?<![\w./-])cohlab |python -m platform\.)([a-z]+)\b(?!,)(.*)")


def by_name(page):
    return page.name


def tokens(text):
    for each in MarkdownIt().enable("table").parse(text):
        yield each
        yield from each.children or ()


def commands_in(text):
    """Each command in a shell block or in backticks, as its name and its words."""
    for token in tokens(text):
        if token.type == "code_inline" or (token.type == "fence" and token.info in ("", "sh")):
            for line in token.content.splitlines():
                if found := COMMAND.search(line):
                    quoted = line[: found.start()].endswith("'")  # as the argument of `ray exec`
                    yield found[1], shlex.split(found[2].partition("'")[0] if quoted else found[2], comments=True)


def check(name, words):
    given = split_arguments([each for each in words if "=" in each and not each.startswith("format=")])
    assert name in COMMANDS
    keys, model = COMMANDS[name].keys, given.get("model", "dcm")
    request = keys.request(given)
    if keys.model == "all" and model != "NAME" and not model.partition(",")[0].endswith(".py"):
        assert {f"model.{field}" for field in request.model} <= {*keys.names(model), "epochs", "model.epochs"}


@pytest.mark.parametrize("page", PAGES, ids=by_name)
def test_every_command_has_valid_keys(page):
    for name, words in commands_in(page.read_text()):
        if words:
            check(name, words)
        else:
            assert name in COMMANDS


def test_a_wrong_key_in_the_docs_would_be_seen():
    text = "`cohlab tune trails=2`\n\n```\nray exec c.yaml 'python -m platform.train model.filtres=1'  # why\n```\n"
    first, second = commands_in(text)
    with pytest.raises(UserError, match="trials"):
        check(*first)
    with pytest.raises(AssertionError, match="filtres"):
        check(*second)


def anchors(page):
    parsed = MarkdownIt().parse(page.read_text())
    titles = (parsed[at + 1].content for at, each in enumerate(parsed) if each.type == "heading_open")
    return {re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in titles}


@pytest.mark.parametrize("page", PAGES, ids=by_name)
def test_links_lead_to_files_and_headings(page):
    links = [each.attrs.get("href") or each.attrs.get("src") for each in tokens(page.read_text())]
    broken = []
    for link in (each for each in links if each and "://" not in each):
        path, _, anchor = link.partition("#")
        target = page.parent / path if path else page
        if not target.exists() or (anchor and anchor not in anchors(target)):
            broken.append(link)
    assert broken == []


def test_the_readme_lists_every_page():
    assert {each.name for each in PAGES[1:]} <= set(re.findall(r"\(docs/([\w-]+\.md)\)", PAGES[0].read_text()))


def test_the_code_names_only_pages_that_exist():
    folders = ("platform", "models", "benchmarks", "cluster", "search_spaces")
    files = [ROOT / "cluster.yaml", *(path for each in folders for path in (ROOT / each).rglob("*.*"))]
    texts = (each.read_text() for each in files if each.suffix in (".py", ".yaml", ".sh"))
    named = {page for text in texts for page in re.findall(r"docs/[\w-]+\.md", text)}
    assert named
    assert [each for each in named if not (ROOT / each).exists()] == []


def test_the_reference_is_current():
    script = runpy.run_path(str(ROOT / "docs" / "make_reference.py"))
    assert script["PAGE"].read_text() == script["reference"](), "run python docs/make_reference.py"


@pytest.mark.parametrize("page", TUTORIALS, ids=by_name)
def test_the_tutorial_runs_as_written(page, cli, local_ray, tmp_path, monkeypatch):
    """`RUN` is the id that was last printed. Any other block is saved under the last name in backticks before it."""
    monkeypatch.chdir(tmp_path)
    text = page.read_text().partition("\n## Tutorial\n")[2].partition("\n## ")[0]
    run, name, names, commands = "", "", {}, 0
    for token in tokens(text):
        code = re.sub(r"\bRUN\b", run, token.content)
        if token.type == "code_inline":
            name = token.content
        elif token.type == "fence" and token.info == "python":
            exec(code, names)
        elif token.type == "fence" and token.info != "sh":
            assert token.info, "a tutorial's block says what it is"
            Path(name).write_text(code)
        for line in token.content.splitlines() if token.info == "sh" else ():
            piped, _, line = re.sub(r"\bRUN\b", run, line).rpartition(" | ")
            if piped:
                monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(shlex.split(piped)[1].encode())))
            status, out, err = cli(*shlex.split(line, comments=True)[1:])
            assert (status, bool(out)) == (0, True), f"{line}\n{err}"
            run, commands = [run, *re.findall(r"run=([0-9a-f]{32})", out)][-1], commands + 1
    assert commands
