"""Hyperparameter search and ablation for text coherence models. The functions are those of `cohlab.platform.api`."""

from typing import TYPE_CHECKING, Any

import cohlab._moved  # noqa: F401

__all__ = [
    "RunFailed",
    "UserError",
    "ablate",
    "evaluate",
    "explain",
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
        evaluate,
        explain,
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
        if name not in __all__:
            raise AttributeError(f"module 'cohlab' has no attribute '{name}'")
        from cohlab.platform import api

        return getattr(api, name)

    def __dir__() -> list[str]:
        return [*globals(), *__all__]
