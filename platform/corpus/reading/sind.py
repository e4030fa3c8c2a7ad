"""SIND (VIST): one JSON object whose `annotations` hold the stories, a sentence at a time, beside photos and albums."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.faults import Fault, Item
from cohlab.platform.corpus.reading.fields import make_record
from cohlab.platform.corpus.reading.json_document import member_rows
from cohlab.platform.corpus.reading.parts import Part

_PLACE = "worker_arranged_photo_order"


def read_sind(part: Part, text_field: str | None) -> Iterator[Item]:
    stories: dict[str, list[tuple[Any, Any]]] = defaultdict(list)
    starts: dict[str, str] = {}
    for where, row in member_rows(part.file, "annotations"):
        for each in row if isinstance(row, list) else [row]:
            if not isinstance(each, dict) or "story_id" not in each:
                detail = "Of SIND's files only the stories are read: *.story-in-sequence.json."
                yield Fault("annotation of no story", where, detail)
                continue
            story, field = str(each["story_id"]), text_field or ("original_text" if "original_text" in each else "text")
            if field not in each:
                raise UserError(f"{where}: the annotations have no {field!r}, but {', '.join(each)}.")
            starts.setdefault(story, where)
            place = str(each.get(_PLACE))
            stories[story].append((int(place) if place.isdecimal() else len(stories[story]), each[field]))
    for story, placed in stories.items():
        yield make_record([text for _, text in sorted(placed, key=lambda each: each[0])], None, starts[story], story)
