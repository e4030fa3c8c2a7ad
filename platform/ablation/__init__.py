"""Ablation designs and their analysis."""

import cohlab.platform.runtime  # noqa: F401
