"""Take JATS and HTML out of a text. A parser of either would read `a<b` as a tag, so only known tags count."""

import html
import re


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


# Their content is no prose: a heading names its place in the text, and an annotation repeats its formula.
_DROPPED = _names("""
    title label h1 h2 h3 h4 h5 h6 head script style annotation annotation-xml object-id
    copyright copyrightinformation copyright-statement copyright-year copyright-holder
""")
_BLOCKS = _names("""
    p para simple-para div sec section abstract abstracttext trans-abstract article body html blockquote disp-quote
    ul ol li list list-item dl dt dd def-list def-item table tr caption fig fn hr pre
""")
_SPACED = _names("br break td th tbody thead disp-formula img graphic")
_INLINE = _names("""
    a b i u s q em strong sub sup inf span font small big tt code cite abbr mark var it scp sc italic bold underline
    monospace roman sans-serif overline strike xref ext-link uri email named-content styled-content
    inline-formula inline-graphic alternatives tex-math tex formula
    math mi mn mo ms mtext mrow msub msup msubsup mfrac msqrt mroot mover munder mstyle mspace mfenced semantics
""")
_KNOWN = _DROPPED | _BLOCKS | _SPACED | _INLINE

_TAG = re.compile(
    r"""<(?P<closing>/?)(?P<space>[A-Za-z][\w-]{1,15}:)?(?P<name>[A-Za-z][\w-]{0,30})
    (?P<attributes>(?:\s++[\w:.-]++\s*+=\s*+(?:"[^"<]*+"|'[^'<]*+'|[^\s"'<>$]++))*+)\s*+(?P<empty>/?)>""",
    re.VERBOSE,
)
_ASIDE = re.compile(r"<!--[^<>]*?-->|<\?xml[^<>]*>|<!DOCTYPE[^<>]*>|<!\[CDATA\[", re.IGNORECASE)
_OPENS_SENTENCE = re.compile(r"\s*[A-Z][a-z]*[ ,]")
_TITLE = re.compile(r"\A(?:abstract|summary)[.: ]*\n\s+", re.IGNORECASE)  # a heading that is tagged as a paragraph
_ENTITY = re.compile(r"&(?:[A-Za-z][A-Za-z\d]{1,30}|#\d{1,7}|#[xX][\dA-Fa-f]{1,6});")
_ESCAPINGS = 3  # exports escape their markup, at times twice


def without_markup(text: str) -> str:
    """Paragraphs are parted by blank lines, headings are dropped, and entities become their characters."""
    for _ in range(_ESCAPINGS):
        if "<" in text:
            text = _without_tags(text)
        if "&" not in text or (plain := _ENTITY.sub(_character, text)) == text:
            break
        text = plain
    return text


def _character(entity: re.Match[str]) -> str:
    character = html.unescape(entity[0])
    return entity[0] if len(character) > 2 else character  # it would read the start of an unknown name


def _without_tags(text: str) -> str:
    if "<!" in text or "<?" in text:
        text = _ASIDE.sub("", text.replace("]]>", "") if "<![CDATA[" in text else text)
    tags = _real_tags(text)
    if not tags:
        return text
    # Where tags mark the paragraphs, line ends are only the file's layout.
    has_blocks = any(each["name"].lower() in _BLOCKS for each in tags)
    last_closing = {each["name"].lower(): each.start() for each in tags if each["closing"]}
    pieces, position, dropping = [], 0, None
    for tag in tags:
        name = tag["name"].lower()
        if dropping is None:
            between = text[position : tag.start()]
            pieces.append(between.replace("\n", " ") if has_blocks else between)
            if name in _DROPPED and not (tag["closing"] or tag["empty"]) and last_closing.get(name, 0) > tag.start():
                dropping = name
            pieces.append(_gap(name))
        elif tag["closing"] and name == dropping:
            dropping = None
        position = tag.end()
    return _TITLE.sub("", "".join([*pieces, text[position:]]).strip())


def _gap(name: str) -> str:
    if name in _BLOCKS or (name in _DROPPED and not name.startswith(("annotation", "label"))):
        return "\n\n"
    return "\n" if name == "br" else " " * (name in _SPACED)


def _real_tags(text: str) -> list[re.Match[str]]:
    """`<p>` and `<a>` are also the means of p and a, so a bare tag needs its closing one, or a tag's place."""
    tags = [each for each in _TAG.finditer(text) if each["space"] or each["name"].lower() in _KNOWN]
    opened = {each["name"].lower() for each in tags if not each["closing"]}
    closed = {each["name"].lower() for each in tags if each["closing"]}

    def is_real(tag: re.Match[str]) -> bool:
        name = tag["name"].lower()
        if (name in opened and name in closed) or tag["empty"] or '"' in tag["attributes"] or name in ("br", "hr"):
            return True
        if tag["closing"]:
            return name not in _INLINE
        parts_prose = name in _BLOCKS and _OPENS_SENTENCE.match(text, tag.end())
        return bool(parts_prose) or (tag["space"] or "").lower() in ("jats:", "mml:")

    return list(filter(is_real, tags))
