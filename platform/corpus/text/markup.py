"""Remove JATS and HTML markup from a text. A parser of either would read `a<b` as a tag, so only known tags count."""

import html
import re

from cohlab.platform.corpus.text.wordlists import words

# These are removed with their content, which is no prose: a heading or a notice names its place in the text, and an
# annotation repeats its formula.
_DROPPED_TAGS = words("""
    title label h1 h2 h3 h4 h5 h6 head script style annotation annotation-xml object-id
    copyright copyrightinformation copyright-statement copyright-year copyright-holder
""")
_PARAGRAPH_TAGS = words("""
    p para simple-para div sec section abstract abstracttext trans-abstract article body html blockquote disp-quote
    ul ol li list list-item dl dt dd def-list def-item table tr caption fig fn hr pre
""")
_SPACE_TAGS = words("br break td th tbody thead disp-formula img graphic")
_INLINE_TAGS = words("""
    a b i u s q em strong sub sup inf span font small big tt code cite abbr mark var it scp sc italic bold underline
    monospace roman sans-serif overline strike xref ext-link uri email named-content styled-content
    inline-formula inline-graphic alternatives tex-math tex formula
    math mi mn mo ms mtext mrow msub msup msubsup mfrac msqrt mroot mover munder mstyle mspace mfenced semantics
""")
_KNOWN_TAGS = _DROPPED_TAGS | _PARAGRAPH_TAGS | _SPACE_TAGS | _INLINE_TAGS

_TAG = re.compile(
    r"""<(?P<closing>/?)(?P<namespace>[A-Za-z][\w-]{1,15}:)?(?P<name>[A-Za-z][\w-]{0,30})
    (?P<attributes>(?:\s++[\w:.-]++\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'|[^\s"'<>$]++))*+)\s*+(?P<self_closing>/?)>""",
    re.VERBOSE,
)
_COMMENT_OR_DECLARATION = re.compile(r"<!--[^<>]*?-->|<\?xml[^<>]*>|<!DOCTYPE[^<>]*>|<!\[CDATA\[", re.IGNORECASE)
_SENTENCE_START = re.compile(r"\s*[A-Z][a-z]*[ ,]")
_TITLE_PARAGRAPH = re.compile(r"\A(?:abstract|summary)[.: ]*\n\s+", re.IGNORECASE)
_ENTITY = re.compile(r"&(?:[A-Za-z][A-Za-z\d]{1,30}|#\d{1,7}|#[xX][\dA-Fa-f]{1,6});")
_MOST_PASSES = 3  # exports escape their markup, at times twice


def without_markup(text: str) -> str:
    """Remove tags and headings, put blank lines between paragraphs, and turn entities into their characters."""
    for _ in range(_MOST_PASSES):
        if "<" in text:
            text = _without_tags(text)
        if "&" not in text:
            break
        unescaped = _ENTITY.sub(_unescape, text)
        if unescaped == text:
            break
        text = unescaped
    return text


def _unescape(entity: re.Match[str]) -> str:
    """Return the entity's character. An unknown one is kept: `html` would read `&notes;` as `&not` and `es;`."""
    character = html.unescape(entity[0])
    return entity[0] if len(character) > 2 else character


def _without_tags(text: str) -> str:
    if "<![CDATA[" in text:
        text = text.replace("]]>", "")
    if "<!" in text or "<?" in text:
        text = _COMMENT_OR_DECLARATION.sub("", text)
    tags = _find_tags(text)
    if not tags:
        return text
    has_paragraph_tags = any(_name(tag) in _PARAGRAPH_TAGS for tag in tags)
    last_closing_position = {_name(tag): tag.start() for tag in tags if tag["closing"]}
    pieces = []
    position = 0
    dropped_element = None  # the name of the element whose content is being left out
    for tag in tags:
        name = _name(tag)
        if dropped_element is None:
            content = text[position : tag.start()]
            if has_paragraph_tags:  # then line ends are only the file's layout
                content = content.replace("\n", " ")
            pieces += [content, _replacement(name)]
            opens_element = not tag["closing"] and not tag["self_closing"]
            if name in _DROPPED_TAGS and opens_element and last_closing_position.get(name, 0) > tag.start():
                dropped_element = name
        elif tag["closing"] and name == dropped_element:
            dropped_element = None
        position = tag.end()
    pieces.append(text[position:])
    return _TITLE_PARAGRAPH.sub("", "".join(pieces).strip())


def _name(tag: re.Match[str]) -> str:
    return tag["name"].lower()


def _replacement(name: str) -> str:
    """Return the white space that takes the place of a tag."""
    if name in _PARAGRAPH_TAGS:
        return "\n\n"
    if name in _DROPPED_TAGS and not name.startswith(("annotation", "label")):
        return "\n\n"
    if name == "br":
        return "\n"
    return " " if name in _SPACE_TAGS else ""


def _find_tags(text: str) -> list[re.Match[str]]:
    """Find the real tags. In physics `<p>` is the mean of p, so a bare tag needs a further sign that it is one."""
    candidates = [tag for tag in _TAG.finditer(text) if tag["namespace"] or _name(tag) in _KNOWN_TAGS]
    opened = {_name(tag) for tag in candidates if not tag["closing"]}
    closed = {_name(tag) for tag in candidates if tag["closing"]}
    paired = opened & closed

    def is_real(tag: re.Match[str]) -> bool:
        name = _name(tag)
        if name in paired or name in ("br", "hr") or tag["self_closing"] or '"' in tag["attributes"]:
            return True
        if tag["closing"]:
            return name not in _INLINE_TAGS
        if name in _PARAGRAPH_TAGS and _SENTENCE_START.match(text, tag.end()):
            return True
        return (tag["namespace"] or "").lower() in ("jats:", "mml:")

    return [tag for tag in candidates if is_real(tag)]
