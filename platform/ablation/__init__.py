"""Ablation designs and their analysis."""

import cohlab.platform.store  # noqa: F401
