"""The contract suite that every model passes, and its toy corpus. docs/own-model.md shows how to run it."""

import sys

import cohlab.platform.store  # noqa: F401

if pytest := sys.modules.get("pytest"):  # so that a failure shows the values that were compared
    pytest.register_assert_rewrite(f"{__name__}.contract")
