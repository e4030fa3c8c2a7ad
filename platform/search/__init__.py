"""Hyperparameter search. A `Search` says which jobs there are, a `Study` keeps the record, a `StudyGroup` runs them."""

import cohlab.platform.store  # noqa: F401
