"""Hyperparameter search and ablation for text coherence models. The functions are those of `cohlab.platform.api`."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

if sys.platform == "win32":  # the store's locks need fcntl
    raise ImportError("cohlab does not run on Windows itself. Install it in WSL 2, the Windows Subsystem for Linux.")

__all__ = [
    "RunFailed",
    "UserError",
    "ablate",
    "compare",
    "evaluate",
    "experiment",
    "explain",
    "export",
    "load",
    "order",
    "prepare",
    "reproduce",
    "score",
    "stored",
    "train",
    "tune",
]

if TYPE_CHECKING:
    from cohlab.platform.api import (
        RunFailed,
        UserError,
        ablate,
        compare,
        evaluate,
        experiment,
        explain,
        export,
        load,
        order,
        prepare,
        reproduce,
        score,
        stored,
        train,
        tune,
    )
else:

    def __getattr__(name: str) -> Any:
        if name not in (*__all__, "models", "platform"):
            raise AttributeError(f"module 'cohlab' has no attribute '{name}'")
        from cohlab.platform.store.interrupts import finishing_imports

        with finishing_imports():
            api = import_module("cohlab.platform.api")
        return getattr(api, name) if name in __all__ else import_module(f"cohlab.{name}")

    def __dir__() -> list[str]:
        return sorted({*globals(), *__all__, "models", "platform"})
