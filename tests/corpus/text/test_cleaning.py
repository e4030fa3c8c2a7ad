import pytest

from cohlab.platform.corpus.raw_text import sentences_of
from cohlab.platform.corpus.records import Record

CLEAN = ["Ice melts at night.", "We ask why."]


def read(text):
    return sentences_of(Record("1", text, ""))


@pytest.mark.parametrize(
    "text",
    [
        "<jats:sec><jats:title>Aim</jats:title><jats:p>Ice melts at night.</jats:p></jats:sec>We ask why.",
        '<h2>Summary</h2>\n<P class="x">Ice <i>melts</i>\n\nat night.</P><p>We <a href="/a?b>c">ask</a> why.</p>',
        "<p><b>Abstract</b></p><p>Ice melts at night.<p>We ask why.",
        "Ice melts at<br/>night.<BR>We ask<!-- really --> why.",
        "&lt;p&gt;Ice melts at&nbsp;night.&lt;/p&gt;&amp;lt;p&amp;gt;We ask why&#46;&amp;lt;/p&amp;gt;",
        "<![CDATA[<ns3:p>Ice melts at night.</ns3:p>]]><ul><li>We ask why.</li></ul>",
        "<p>Ice melts at night. We ask why.</p><p>&copy; 2001 Polar Press</p>",
    ],
)
def test_markup_is_removed(text):
    assert read(text) == CLEAN


def test_inequalities_survive_among_tags():
    text = "<p>If a<b and c>d, H<sub>2</sub>O boils (p &lt; 0.05).<sup>1,2</sup> So x<i holds.</p>"
    assert read(text) == ["If a<b and c>d, H2O boils (p < 0.05).1,2", "So x<i holds."]


@pytest.mark.parametrize(
    "sentence",
    [
        "The means <p> and <a> obey 0<b<1 and x<y>z.",
        "It writes <think>...</think> and <eos> for R&D; see ?a=1&copy=2&notes; too.",
        "Copyright law lags behind.",
        "Copyright Office rules lag behind.",
        "Copyright of Polar maps is hard to enforce.",
        "Copyright 2019 reforms changed little.",
        "Maps © 2020 Polar were traced by hand.",
        "Published by hand, the notes sold well.",
        "(c) 2000 samples were lost.",
    ],
)
def test_what_only_looks_like_markup_or_a_notice_is_kept(sentence):
    assert read(f"Ice melts at night. {sentence}") == ["Ice melts at night.", sentence]


@pytest.mark.parametrize(
    "notice",
    [
        " © 2011 Polar Press Ltd. All rights reserved.",
        "©2011, The Author(s).",
        " (C) 2011 Polar Science B.V. All rights reserved.",
        " Crown Copyright (c) 2011 Published by Polar Inc.",
        " Copyright 2011 by the Polar Society.",
        " This article is protected by copyright. All rights reserved.",
        " (PsycInfo Database Record (c) 2011 APA, all rights reserved).",
        " Copyright Polar Press 2011.",
        " Copyright Published by Polar Press Ltd.",
        " Copyright The Authors.",
        " [copyright] 2011 Polar Press.",
        " (copyright) 2011 Polar Press.",
        " <CopyrightInformation>Held by its authors.</CopyrightInformation>",
        " [ABSTRACT FROM PUBLISHER]",
        " [ABSTRACT FROM AUTHOR] Copyright of Ice is the property of Polar. " + "However, you may print it. " * 25,
        " Copyright of Ice &amp; Snow is the property of Polar and may not be copied. However, you may print it.",
        " Published by Polar Press. All rights reserved.",
        " 2011 Polar Ltd. All rights reserved.",
        "\n\n© The Authors 2011. This is an open access article under a licence, which permits " + "use, " * 30,
    ],
)
def test_a_closing_notice_is_removed(notice):
    assert read(" ".join(CLEAN) + notice) == CLEAN


def test_a_notice_takes_no_prose_with_it():
    assert read("© 2011 Polar. Ice melts at night.")[-1] == CLEAN[0]
    assert read("Ice melts at night. © 2011 Polar. We ask why.")[-1] == CLEAN[1]


def test_a_list_of_sentences_is_kept_as_it_is():
    assert read(given := ["<p>One. Two.</p>", "© 2011 Polar"]) == given
