import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cohlab.platform.corpus.text.sentences import split_sentences

# Model-labelled. A bar marks each break.
TEXTS = [
    "Okafor et al. bound the error, e.g. for lattices.|Their bound is loose.",
    "This was noted by Lind et al.|We confirm it.",
    "Fix a vector field on M.|Its flow is complete.",
    "Denote the depth by d.|Shallow trees suffice.",
    "Only sample no. 12 cracked.|The answer is no.|Nothing else did.",
    "A ticket is $12.|Members pay $7.|Children pay $3.50 each.",
    "It raised $4 million.|The rest, $x$, is unknown.",
    "There are $k! - 1$ such maps.|Each is onto.",
    "The type $\\forall a. T$ is inhabited.|So is \\(\\exists b. U\\).",
    "It decays as $1/r.$|Gravity does too.",
    "Following Nucl. Phys. B 360, 145 (1991), we average.|Errors shrink.",
    "See Quantum Semiclass. Opt. 4, 7 and Phys. Rev. A 61, 2 for more.|Both apply.",
    "It refines [Duke Math. J. 7 (1940)] in rank one.|Rank two is open.",
    "Compare Figs. 3 and 4 with Eq. (7) and Ref. [2].|They match.",
    "A lemma of P. R. Halmos and D.-G. Welsch applies.|It is short.",
    "We test SGD vs. Adam, i.e. The usual pair.|Neither wins.",
    "Order sets in at 77 K.|Neutron data agree.",
    "Latency is 3 ms.|Throughput doubles.",
    "We treat operator algebras.|$C^*$-norms are unique there.",
    "Data: https://example.com/v1.2/x.y.|Enjoy them.",
    "Loss drops by 1.5%.|2D inputs gain most.",
    "Can it be beaten?|No!|The limit is strict.",
    'We name it "Orbit."|Users like it.',
    "The U.N. Security Council met Dr. Rao on Jan. 5 in St. Louis.|He left.",
    '"We are ready.|We will go," Mr. Lee said.|"It\'s time."',
    "Bob's key protects them.|Eve's attack fails on the system.|Alice wins.",
    "We do two things: 1. We sort.|2. We merge.",
    "the gap closes .|we explain this in detail.|nothing else changes .",
]


@pytest.mark.parametrize("marked", TEXTS)
def test_breaks(marked):
    assert split_sentences(marked.replace("|", " ")) == marked.split("|")


def test_a_missing_space_is_a_break_only_before_an_opening_word():
    assert split_sentences("It works.We use torch.Tensor for it.") == [
        "It works.",
        "We use torch.Tensor for it.",
    ]


def test_wrapped_lines_are_joined_and_paragraphs_parted():
    text = "  A title\r\n\r\nThe first line\r\nwraps. The end.\n"
    assert split_sentences(text) == ["A title", "The first line wraps.", "The end."]


PIECES = [*"$.?!\"'()[]\\ \n", ". ", "We ", "al", "Phys", "é", "\U0001f600", "5", "word", "X", "\u2003", "\0"]


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_only_white_space_is_lost(text):
    sentences = split_sentences(text)
    assert all(each and each == each.strip() for each in sentences)
    assert "".join("".join(sentences).split()) == "".join(text.split())
