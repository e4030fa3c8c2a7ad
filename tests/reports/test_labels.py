"""Math in labels, and paths in names."""

import pytest

from cohlab.models.errors import UserError
from cohlab.platform.reports import formats
from cohlab.platform.reports.labels import Label, check_label, in_unicode, joined, without_folders
from cohlab.platform.reports.latex import latex_text


def test_a_labels_math_is_math_in_every_format():
    label = Label(r"$\alpha_1$-Net & co")
    assert latex_text(label) == r"$\alpha_{1}$-Net \& co"
    assert formats.html_text(label) == "\N{GREEK SMALL LETTER ALPHA}<sub>1</sub>-Net &amp; co"
    assert in_unicode(label) == "\N{GREEK SMALL LETTER ALPHA}_1-Net & co"
    assert formats.html_text(Label("$a<b$")) == "a&lt;b"


def test_dollars_are_text_in_any_other_name_and_in_prices():
    assert latex_text("$x$") == r"\$x\$"
    assert latex_text(joined(Label("$x$"), " on $y$")) == r"$x$ on \$y\$"
    check_label("$5 or $6")
    assert latex_text(Label("$5 or $6")) == r"\$5 or \$6"


@pytest.mark.parametrize(
    "math",
    [
        r"\input{notes}",
        r"\end{table}",
        r"\alhpa",
        "x^",
        "x^1^2",
        "^^5cinput",
        "{x",
        "x}",
        "a&b",
        "a%",
        r"a\\b",
        "W" * 21,
    ],
)
def test_what_is_not_plain_math_is_refused_and_never_reaches_tex(math):
    with pytest.raises(UserError, match="cannot be set as math"):
        check_label(f"${math}$")
    assert latex_text(Label(f"${math}$")) == latex_text(f"${math}$")


def test_a_path_keeps_the_folders_that_tell_it_apart():
    names = ["/a/v1/net.py", "/a/v2/net.py", "/a/glove.txt", "hf:/a/bert", "/a/dcm", "dcm", "org/bert", "s3://b/c"]
    shown = ["v1/net.py", "v2/net.py", "glove.txt", "hf:bert", "a/dcm", "dcm", "org/bert", "s3://b/c"]
    assert list(without_folders(names).values()) == shown
