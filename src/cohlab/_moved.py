"""Modules that a release offered, and that have moved since. Each old path gives the very module of the new one."""

import sys
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType

MOVED = {
    "cohlab.models.cues": "cohlab.models.parts.cues",
    "cohlab.models.decoders": "cohlab.models.parts.decoders",
    "cohlab.models.documentwise": "cohlab.models.parts.documentwise",
    "cohlab.models.encoders": "cohlab.models.parts.encoders",
    "cohlab.models.evolution": "cohlab.models.parts.evolution",
    "cohlab.models.layers": "cohlab.models.parts.layers",
    "cohlab.models.links": "cohlab.models.parts.links",
    "cohlab.models.markov": "cohlab.models.parts.markov",
    "cohlab.models.pairs": "cohlab.models.parts.pairs",
    "cohlab.models.parses": "cohlab.models.parts.parses",
    "cohlab.models.pretrained": "cohlab.models.parts.pretrained",
    "cohlab.models.regression": "cohlab.models.parts.regression",
    "cohlab.models.sets": "cohlab.models.parts.sets",
    "cohlab.models.windows": "cohlab.models.parts.windows",
    "cohlab.models.plugin_checks": "cohlab.models.loading.plugin_checks",
    "cohlab.models.plugins": "cohlab.models.loading.plugins",
    "cohlab.models.registry": "cohlab.models.loading.registry",
    "cohlab.platform.corpus.prepare": "cohlab.platform.execution.preparing",
    "cohlab.platform.corpus.store": "cohlab.platform.corpus.prepared",
}


class MovedModules:
    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        return ModuleSpec(name, self) if name in MOVED else None  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        sys.modules[module.__name__] = import_module(MOVED[module.__name__])


sys.meta_path.append(MovedModules())
