"""The README of an exported model."""

from dataclasses import dataclass
from typing import Any

from cohlab.platform.corpus.vectors.encoders import downloaded
from cohlab.platform.reports import formats
from cohlab.platform.reports.tables import Section, score_interval

OPENING = "# Model card\n\nA cohlab model that orders sentences and scores coherence. config.yaml has its settings."
USAGE = """```
cohlab order run=FOLDER input=texts.txt     # or score, evaluate, explain
cohlab train config=FOLDER/config.yaml      # train it again
```

In Python: `cohlab.load("FOLDER").order(texts)`.
"""


@dataclass(frozen=True)
class _Card:
    """The card's tables and notes, in the form that `formats.markdown` takes."""

    config: dict[str, Any]  # that of config.yaml
    description: dict[str, Any]  # that of model.json

    @property
    def caption(self) -> str:
        model, corpus = self.config["model"].rpartition("/")[2], self.config["corpus"]["name"]
        if training_texts := self.config["data"].get("train"):
            return f"{model}, trained on {training_texts.rstrip('/').rpartition('/')[2]}, chosen and tested on {corpus}"
        return f"{model}, trained on {corpus}"

    def sections(self) -> list[Section]:
        test = self.config["test"]
        documents = self.config["corpus"].get("documents", {})
        facts = [[f"{split} documents", count] for split, count in documents.items()]
        facts += [[name, str(self.config[name])] for name in ("metric", "seed", "run")]
        facts += [["ensemble of", self.config.get("ensemble")], ["fine-tuned from", self.config.get("init")]]
        facts += [[name, self.config["versions"].get(name)] for name in ("cohlab", "commit", "torch")]
        scores = [[name, value, score_interval(test["intervals"][name])] for name, value in test["metrics"].items()]
        tables = [
            Section(self.caption, ["fact", "value"], [[name, value] for name, value in facts if value is not None]),
            Section(f"Scores on {test['documents']:,} test documents", ["metric", "score", "95% interval"], scores),
        ]
        return [table._replace(rows=table.cells()) for table in tables]

    @property
    def notes(self) -> list[str]:
        notes = [f"Warning: {warning}" for warning in self.config["warnings"]]
        notes.append("The scores are of one seed; their intervals cover documents only. Other text may score lower.")
        if "code" in self.description or "code" in self.description.get("base", {}):
            notes.append("This folder holds Python code, in code/ or base/code/. Read it; model=stored lets it run.")
        for encoder in downloaded(self.description["featurizer"]):
            notes.append(f"It also needs the sentence encoder {encoder}, which is not in this folder.")
        for revision in self.description.get("revisions", {}).values():
            notes.append(f"It also loads the tokenizer and layout of {revision}, which are not in this folder.")
        if parser := self.description["featurizer"].get("parser"):
            notes.append(f"It also needs the parser {parser}, which is not in this folder.")
        return notes

    def records(self) -> list[list[Any]]:
        return [list(row) for section in self.sections() for row in section.rows]


def model_card(config: dict[str, Any], description: dict[str, Any]) -> str:
    """Return the card in Markdown, from the content of the folder's config.yaml and model.json."""
    return "\n\n".join([OPENING, formats.markdown(_Card(config, description)).rstrip(), USAGE])
