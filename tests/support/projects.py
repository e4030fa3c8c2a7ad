"""A user's model in several files. Each module holds a number, and the model's scores depend on their sum."""

import os
from pathlib import Path

from cohlab.models.loading import plugins

MODEL = """import torch

from cohlab.models.parts.regression import Regressor
from cohlab.models.base import GradientConfig
{imports}


class Mine(Regressor):
    config_type = GradientConfig

    def __init__(self, config, lexicon):
        super().__init__(config, lexicon)
        self.places = torch.nn.Embedding(len(lexicon.vocabulary), 1)

    def scale(self):
        {scale}

    def encode(self, batch):
        return self.places(batch.tokens[batch.lengths.cumsum(0) - batch.lengths])[:, 0] * self.scale()
"""


def model(imports="", scale="return N"):
    return MODEL.format(imports=imports, scale=scale)


def write(folder, files):
    """Write the files, and have them read anew."""
    for name, text in files.items():
        Path(folder, name).parent.mkdir(parents=True, exist_ok=True)
        Path(folder, name).write_text(text)
    plugins.forget()


def with_helper(folder, number=1):
    """The model's path. Its helper is imported only when the model is used."""
    write(folder, {"mine.py": model(scale="from helper import N; return N"), "helper.py": f"N = {number}\n"})
    return os.fspath(Path(folder, "mine.py"))
