r"""The math that a label may hold, such as `\alpha_1`.

A formula is parsed and written anew, never copied. The grammar has only what plain LaTeX is sure to typeset, so a
formula cannot end the table, read a file or fail to compile.
"""

# ruff: noqa: RUF001 (the symbols that look like letters are meant)

import re
import unicodedata
from collections import deque
from html import escape
from typing import NamedTuple

from cohlab.models.errors import UserError

MOST_TOKENS = 80
MOST_SYMBOLS = 20  # a formula is not broken across lines, so it must fit a column

_LOWER = "alpha beta gamma delta epsilon zeta eta theta iota kappa lambda mu nu xi pi rho sigma tau upsilon phi chi psi"
_UPPER = "Gamma Delta Theta Lambda Xi Pi Sigma Upsilon Phi Psi Omega"
_CHARACTERS = {
    **dict(zip(_LOWER.split(), "αβγδεζηθικλμνξπρστυφχψ", strict=True)),
    **dict(zip(_UPPER.split(), "ΓΔΘΛΞΠΣΥΦΨΩ", strict=True)),
    **dict(zip(["omega", "varepsilon", "varphi", "vartheta", "varsigma", "ell"], "ωεφϑςℓ", strict=True)),
    **dict(zip(["pm", "mp", "times", "div", "cdot", "circ", "ast", "star", "bullet"], "±∓×÷·∘∗⋆•", strict=True)),
    **dict(zip(["oplus", "otimes", "odot", "cup", "cap", "setminus", "wedge", "vee"], "⊕⊗⊙∪∩∖∧∨", strict=True)),
    **dict(zip(["le", "leq", "ge", "geq", "ne", "neq", "approx", "sim", "ll", "gg"], "≤≤≥≥≠≠≈∼≪≫", strict=True)),
    **dict(zip(["to", "rightarrow", "leftarrow", "leftrightarrow", "uparrow", "downarrow"], "→→←↔↑↓", strict=True)),
    **dict(zip(["in", "subset", "mid", "neg", "infty", "emptyset", "nabla", "partial"], "∈⊂∣¬∞∅∇∂", strict=True)),
    **dict(zip(["sum", "prod", "top", "prime", "dagger", "ddagger", "ldots", "diamond"], "∑∏⊤′†‡…⋄", strict=True)),
}
SYMBOLS = {f"\\{name}": character for name, character in _CHARACTERS.items()}
OPERATORS = {f"\\{name}": name for name in ("log", "exp", "min", "max", "tanh", "cos", "sin")}
ESCAPES = {f"\\{character}": character for character in "%#&_{}"} | dict.fromkeys((r"\,", r"\;", "\\ "), " ")
ACCENTS = {r"\hat": "\u0302", r"\tilde": "\u0303", r"\bar": "\u0304", r"\dot": "\u0307", r"\vec": "\u20d7"}
MATH_FONTS = (r"\mathrm", r"\mathbf", r"\mathit", r"\mathsf", r"\mathtt", r"\mathcal")
TEXT_FONTS = (r"\text", r"\textrm", r"\textbf", r"\textit", r"\textsc", r"\texttt")
SCRIPTS = {"_": "sub", "^": "sup"}


class Formula(NamedTuple):
    """One formula in each format."""

    latex: str  # without the dollar signs
    html: str
    text: str  # in Unicode, for plots


def parse_formula(source: str) -> Formula:
    """Parse what stands between two dollar signs. Raise a `UserError` that says why, if it is not plain math."""
    tokens = deque(re.findall(r"\\[A-Za-z]+|\\.|.", source, re.DOTALL))
    if len(tokens) > MOST_TOKENS:
        raise UserError("it is too long")
    formula = _sequence(tokens)
    if tokens:
        raise UserError("a } has no {")
    if len(formula.text) > MOST_SYMBOLS:
        raise UserError(f"it has more than {MOST_SYMBOLS} symbols")
    return formula


def _sequence(tokens: deque[str]) -> Formula:
    """Take atoms with their subscripts and superscripts, up to a closing brace or the end."""
    parts = []
    scripts_of_atom: set[str] = set()
    while tokens and tokens[0] != "}":
        if tokens[0] == " ":
            tokens.popleft()
        elif tokens[0] in SCRIPTS:
            sign = tokens.popleft()
            if sign in scripts_of_atom:
                raise UserError(f"one symbol has two {sign}")
            scripts_of_atom.add(sign)
            script, tag = _atom(tokens), SCRIPTS[sign]
            parts.append(Formula(f"{sign}{{{script.latex}}}", f"<{tag}>{script.html}</{tag}>", sign + script.text))
        else:
            scripts_of_atom = set()
            is_group = tokens[0] == "{"
            atom = _atom(tokens)
            parts.append(atom._replace(latex=f"{{{atom.latex}}}") if is_group else atom)
    latex = ""
    for part in parts:
        if re.search(r"\\[A-Za-z]+$", latex) and part.latex[0].isalpha():
            latex += " "
        latex += part.latex
    return Formula(latex, "".join(part.html for part in parts), "".join(part.text for part in parts))


def _atom(tokens: deque[str]) -> Formula:
    """Take one symbol, the contents of one group, or one command with its arguments."""
    while tokens and tokens[0] == " ":
        tokens.popleft()
    if not tokens:
        raise UserError("it ends too early")
    token = tokens.popleft()
    if token == "{":
        group = _sequence(tokens)
        if not tokens:
            raise UserError("a { has no }")
        tokens.popleft()
        return group
    if token in TEXT_FONTS:
        words = _words(tokens, token)
        font = r"\textrm" if token == r"\text" else token  # \text needs amsmath
        return Formula(f"{{{font}{{{words}}}}}", words, words)
    if token in MATH_FONTS:
        argument = _atom(tokens)
        return argument._replace(latex=f"{{{token}{{{argument.latex}}}}}")
    if token in ACCENTS:
        base, mark = _atom(tokens), ACCENTS[token]
        return Formula(f"{token}{{{base.latex}}}", base.html + mark, unicodedata.normalize("NFC", base.text + mark))
    if token == r"\sqrt":
        root = _atom(tokens)
        return Formula(rf"\sqrt{{{root.latex}}}", f"√{_bracketed(root).html}", f"√{_bracketed(root).text}")
    if token == r"\frac":
        above, below = _atom(tokens), _atom(tokens)
        latex = rf"\frac{{{above.latex}}}{{{below.latex}}}"
        above, below = _bracketed(above), _bracketed(below)
        return Formula(latex, f"{above.html}/{below.html}", f"{above.text}/{below.text}")
    return _symbol(token)


def _symbol(token: str) -> Formula:
    if text := (SYMBOLS | OPERATORS | ESCAPES).get(token):
        return Formula(token, escape(text), text)
    if command := command_of(token):
        return Formula(command, token, token)
    if token == "'":  # a superscript to TeX, which the braces keep apart from any other
        return Formula("{'}", "′", "′")
    if re.fullmatch(r"[A-Za-z0-9+\-*/=<>()\[\]|.,:;!?@]", token):
        text = token.replace("-", "−")
        return Formula(token, escape(text), text)
    raise UserError(f"{token} cannot be used there")


def command_of(character: str) -> str | None:
    """Return the math command that prints a Unicode character, if there is one."""
    return next((command for command, symbol in SYMBOLS.items() if symbol == character), None)


def _words(tokens: deque[str], command: str) -> str:
    """Take the argument of a command that switches to text."""
    argument = re.match(r"\{([A-Za-z0-9 .,:+/()-]*)\}", "".join(tokens))
    if not argument:
        raise UserError(f"{command} takes plain words in braces")
    for _ in argument[0]:
        tokens.popleft()
    return argument[1]


def _bracketed(formula: Formula) -> Formula:
    if formula.text.isalnum():
        return formula
    return formula._replace(html=f"({formula.html})", text=f"({formula.text})")
