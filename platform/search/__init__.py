"""Hyperparameter search. A `Search` says which jobs there are; a `Study` runs them and keeps the record."""

import cohlab.platform.store  # noqa: F401
