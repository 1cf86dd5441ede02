"""`<Text>`, whose offsets count code points as ours do; and UTF-16, which the other kinds count."""

from nextspan.files import Json
from nextspan.text.spans import are_offsets


class Plain:
    def __init__(self, text: str):
        self.text = text

    def ranges_of(self, value: Json) -> list[tuple[int, int]]:
        """Where in `text` a region may lie, the likeliest place first."""
        start, end = value.get("start"), value.get("end")
        return [(int(value["start"]), int(value["end"]))] if are_offsets(start, end) else []

    def value_of(self, start: int, end: int) -> Json:
        return {"start": start, "end": end, "text": self.text[start:end]}


def units_in(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def characters_in(text: str, units: int) -> int:
    """Of the first so many UTF-16 units."""
    cut = text.encode("utf-16-le", "surrogatepass")[: 2 * max(units, 0)]
    return len(cut.decode("utf-16-le", "surrogatepass"))
