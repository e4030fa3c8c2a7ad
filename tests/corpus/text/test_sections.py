import pytest

from cohlab.platform.corpus.text.sections import split_sections, without_section_headings

SECTIONS = ["Ice melts (at night).", "Clinical MRI scans were read.", "40 of them were clear."]


@pytest.mark.parametrize(
    "form",
    [
        "Background\n{}\nMaterials and methods\n{}\nResults\n{}",
        "Objective\r\n\r\n{}\r\n\r\nMain Outcome Measures\r\n\r\n{}\r\n\r\nResults\r\n\r\n{}",
        "Background\n{}\nStudy sites\n{}\nResults\n{}",
        "Background{}Methods{}Results{}",
        "{} Methods{} Results{}",
        "Background {} Patients and Methods {} Results {}",
    ],
)
def test_headings_without_punctuation_become_paragraph_breaks(form):
    assert without_section_headings(form.format(*SECTIONS)) == "\n\n".join(SECTIONS)


@pytest.mark.parametrize(
    "text",
    [
        "Background Gaussian noise is low. Results show it. Methods differ.",
        "Experiments 1 and 2 failed. Social Media use rose. Results vary.",
        "Method 1 is slow. Objective 2 is met.",
        "DataLoader is slow. Results vary.",
        "Dear Principal\nResults matter.\nThank you\nA student",
    ],
)
def test_prose_that_starts_with_section_words_is_kept(text):
    assert split_sections(text, punctuated=True) == [text]


def test_a_structured_abstract_keeps_the_section_words_of_its_prose():
    text = "Aim: Ice melts. Results: Patients A and B left. Results Table 2 has more."
    assert split_sections(text, punctuated=True) == ["Ice melts.", "Patients A and B left. Results Table 2 has more."]
