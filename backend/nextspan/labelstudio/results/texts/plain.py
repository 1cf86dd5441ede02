"""`<Text>`, whose offsets count code points as ours do."""

from nextspan.core import Json, as_offsets


class Plain:
    def __init__(self, text: str):
        self.text = text

    def ranges_of(self, value: Json) -> list[tuple[int, int]]:
        """Where in `text` a region may lie, the likeliest place first."""
        offsets = as_offsets(value.get("start"), value.get("end"))
        return [offsets] if offsets else []

    def value_of(self, start: int, end: int) -> Json:
        return {"start": start, "end": end, "text": self.text[start:end]}
