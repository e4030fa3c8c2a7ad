"""Typeset LaTeX on the page of the ACL's template: A4, 11pt Times, and two columns of 7.7 cm."""

import re
import shutil
import subprocess

import pytest

PREAMBLE = r"""\documentclass[11pt,a4paper,twocolumn]{article}
\usepackage[margin=2.5cm,columnsep=0.6cm]{geometry}
\usepackage[T1]{fontenc}
\usepackage{times,booktabs}
\hfuzz=0pt
"""


def _is_installed():
    if not all(map(shutil.which, ("pdflatex", "pdftotext", "kpsewhich"))):
        return False
    return subprocess.run(["kpsewhich", "ptmr8t.tfm"], capture_output=True).returncode == 0


IS_INSTALLED = _is_installed()
needs_latex = pytest.mark.skipif(not IS_INSTALLED, reason="needs LaTeX with its Times fonts, and pdftotext")


def typeset(latex, folder):
    """Return the text of the PDF. Fail if it does not compile, or if anything is too wide, too tall or missing."""
    (folder / "acl.tex").write_text(PREAMBLE + r"\begin{document}Text." + f"\n{latex}\n" + r"\end{document}")
    return compiled_text(folder / "acl.tex")


def compiled_text(document):
    """As `typeset`, for a whole document."""
    command = ["pdflatex", "-no-shell-escape", "-interaction=nonstopmode", "-halt-on-error", document.name]
    ended = subprocess.run(command, cwd=document.parent, stdin=subprocess.DEVNULL, capture_output=True)
    log = document.with_suffix(".log").read_text(errors="replace")
    assert ended.returncode == 0, log[-1500:]
    faults = re.findall(r"(?:Overfull|Float too large|Missing character).*", log)
    assert not faults, faults
    return subprocess.check_output(["pdftotext", "-layout", document.with_suffix(".pdf"), "-"], text=True)
