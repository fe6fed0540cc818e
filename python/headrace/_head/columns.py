"""What the schema and the decoders tell of each column."""

import json
import re
from collections.abc import Mapping
from typing import Any

from .._chain import Chain
from .._media import decoders_of

BOX_FORMATS = ("xyxy", "xywh", "cxcywh")
_MASK = re.compile(r"(^|[\W_])(masks?|seg|segmentations?|trimaps?)($|[\W_])", re.IGNORECASE)
_BOXES = re.compile(r"(^|[\W_])b?box(es)?$", re.IGNORECASE)


class Columns:
    """Columns are known by their names from before any `map`."""

    def __init__(self, chain: Chain, box_format: str | None) -> None:
        self._notes = {field.name: field.metadata or {} for field in chain.schema}
        self._box_format = box_format
        self.decoders = decoders_of(chain)

    def _note(self, name: str, key: str) -> bytes | None:
        return self._notes.get(name, {}).get(f"headrace.{key}".encode())

    def classes(self, name: str) -> list[str]:
        return list(json.loads(self._note(name, "classes") or "[]"))

    def spec(self, name: str) -> dict[str, Any]:
        """How the engine decoded it: see internal/transform/decode."""
        return dict(json.loads(self._note(name, "decoded") or "{}"))

    def is_mask(self, name: str) -> bool:
        spec = self.spec(name)
        return "mask" in spec or "outlines" in spec or (not spec and bool(_MASK.search(str(name))))

    def follows(self, name: str, image: str) -> bool:
        """What the engine has not decoded goes with any image that it has not."""
        return self.spec(name).get("of") == self.spec(image).get("id")

    def coordinates(self, name: str, image: str, is_stored: bool) -> str | None:
        """How a column's boxes or keypoints are written, if they are known to fit the image."""
        note = (self._note(name, "coordinates") or b"").decode() or None
        if self._box_format and (_BOXES.search(str(name)) or (note or "").removesuffix("n") in BOX_FORMATS):
            return self._box_format
        fits = self.follows(name, image) if self.spec(name) else is_stored
        return note if fits else None

    def labels(self, sample: Mapping[str, Any]) -> list[str]:
        """The text for each box."""
        name = next((name for name in sample if self.classes(name) and hasattr(sample[name], "__len__")), "labels")
        values: Any = sample.get(name)
        if isinstance(values, str | bytes) or not hasattr(values, "__len__"):
            return []
        return [class_name(value, self.classes(name)) for value in values]


def class_name(value: Any, classes: list[str]) -> str:
    known = hasattr(value, "__index__") and not getattr(value, "ndim", 0) and 0 <= value < len(classes)
    return (classes[value] if known else "") or str(value)
