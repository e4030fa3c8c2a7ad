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
    # References after the stop.
    "The dam dates from 1902.[4]|It leaked.[5][6]|Repairs began.[7, 8]|Lee left.[citation needed]|Nobody came.",
    "Salt raises pressure.¹²|Sugar does not.3,4|Fat may.(5)|Trials go on.\\cite{a}|Few end.",
    "See Fig.2 Top and Ref.[3] Table 1, or Lind et al.[4] Section 2.|Version 2.5 Beta is out.",
    "The dam leaked. [4]|It was mended. [5] [6]|We agree.|[7] shows why. [8]",
    # Lists.
    "There are two steps.|1.) Sort the keys.|2.) Merge the runs.",
    "There are two steps.|a. Sort the keys.|b. Merge the runs.",
    "There are two steps.|i. Sort it.|ii. Merge it.|(c) Rest.|II. Results follow.",
    "1) Sort the keys|2) Merge the runs|3) Stop",
    "1. Sort the keys|2. Merge the runs|3. Stop",
    "a. Sort the keys|b. Merge the runs",
    "• 9. Sort the keys|• 10. Merge the runs",
    "We do this: 1. Sort the keys, 2. Merge the runs.|It is quick.",
    "1. We gain a factor of 2.|That is much.|2. We lose nothing.",
    "It is in Fig. 1.|The rest is in Fig. 2.|Both agree.",
    # Prices in tokenized text.
    "a pen is $ 2 now .|ink is $ 4 .|a pad is $ 1 .",
    "Bo paid $ 30 for it .|Al paid $ 9 less .",
    "We bound $ 2 \\lambda x . f xs $ 3 times .|It holds .",
    # Sentences that start in lower case, among others that do not.
    "I walk to my job.|buses are slow.|Why is that?|nobody knows!|we just wait.|So I don't.|many do.",
    "We moved to Canada.|it was cold.|We stayed.",
    "We grew L. lactis subsp. cremoris and Poa sp. nov. at max. speed.|It took 3 hrs. in all.",
    "Is it tight? and if so, why?|We ask Yahoo! users about n! orders.",
    # No capitals.
    "Tom had a cat.|it ran to me.|we fed it fish, milk etc. the whole day.",
    "tom had a cat.|it ran off!|was he sad?|no.|he got a dog at 9 am.|the end.",
    "mr. ito met dr. j. k. roy in the u.s. last may.|they spoke, e.g. of fig. 2 and no. 5.|she ate a fig.|bo left.",
    "lind et al. bound it in phys. rev. lett. 9.|so did ito et al.|we agree.",
    '"stop!" he said.|she said "no."|"why?"|nobody knew.[2]|it cost $5.|2 men paid.',
    "my aunt works at NASA.|she is 40.|so am i.|we are twins.",
    "we follow ito et al . in this ( see below . ) .|it `` works . ''",
]


@pytest.mark.parametrize("marked", TEXTS)
def test_breaks(marked):
    assert split_sentences(marked.replace("|", " ")) == marked.split("|")


@pytest.mark.parametrize(
    "marked",
    [
        "It works.|We use torch.Tensor and nn.Module for it.",
        "We tried it.|Then it fell by 3%.|Snow melts in spring.|Models agree (mostly).|Why is that?|A test tells.",
        "It ran on a GPU.|The year was 2019.|In 2020 it broke!|However, CNNs hold.",
        "J.Smith and Y.He wrote in Phys.Rev. A 5 on ASP.Net and 03.65.Ta codes.",
        'He said "go."|She left.|It\'s late.',
        "it was hot.|we left for example.com at two.",
    ],
)
def test_a_missing_space(marked):
    assert split_sentences(marked.replace("|", "")) == marked.split("|")


def test_wrapped_lines_are_joined_and_paragraphs_parted():
    text = "  A title\r\n\r\nThe first line\r\nwraps. The end.\n"
    assert split_sentences(text) == ["A title", "The first line wraps.", "The end."]


PIECES = [*"$.?!\"'()[]\\ \n", ". ", "We ", "al", "Phys", "é", "\U0001f600", "5", "word", "X", "\u2003", "\0"]
PIECES += ["1. ", "2. ", "a) ", "b) ", ": ", "[1]", "•"]


@settings(derandomize=True, max_examples=600, deadline=None)
@given(st.lists(st.sampled_from(PIECES), max_size=30).map("".join))
def test_only_white_space_is_lost(text):
    sentences = split_sentences(text)
    assert all(each and each == each.strip() for each in sentences)
    assert "".join("".join(sentences).split()) == "".join(text.split())
