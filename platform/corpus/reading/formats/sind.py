"""Read SIND (VIST): one JSON object whose `annotations` hold the stories, a sentence at a time."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from cohlab.models.errors import UserError
from cohlab.platform.corpus.reading.columns.fields import make_record
from cohlab.platform.corpus.reading.faults import Fault, Item
from cohlab.platform.corpus.reading.formats.json_document import member_rows
from cohlab.platform.corpus.reading.parts import Part

_POSITION_FIELD = "worker_arranged_photo_order"


def read_sind(part: Part, text_field: str | None) -> Iterator[Item]:
    """Yield a record for each story, with its sentences in the order of their photos."""
    stories: dict[str, list[tuple[int, Any]]] = defaultdict(list)  # each sentence with its position
    story_starts: dict[str, str] = {}
    for where, row in member_rows(part.file, "annotations"):
        annotations = row if isinstance(row, list) else [row]
        for annotation in annotations:
            if not isinstance(annotation, dict) or "story_id" not in annotation:
                detail = "Of SIND's files only the stories are read: *.story-in-sequence.json."
                yield Fault("annotation of no story", where, detail)
                continue
            field_name = text_field or ("original_text" if "original_text" in annotation else "text")
            if field_name not in annotation:
                raise UserError(f"{where}: the annotations have no {field_name!r}, but {', '.join(annotation)}.")
            story_id = str(annotation["story_id"])
            story_starts.setdefault(story_id, where)
            given_position = str(annotation.get(_POSITION_FIELD))
            position = int(given_position) if given_position.isdecimal() else len(stories[story_id])
            stories[story_id].append((position, annotation[field_name]))
    for story_id, sentences in stories.items():
        sentences.sort(key=lambda positioned: positioned[0])
        yield make_record([sentence for _, sentence in sentences], None, story_starts[story_id], story_id)
