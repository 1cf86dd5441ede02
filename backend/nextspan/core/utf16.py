"""Offsets as JavaScript counts them: a character beyond U+FFFF, such as an emoji, counts two."""


def units_in(text: str) -> int:
    return len(text.encode("utf-16-le", "surrogatepass")) // 2


def characters_in(text: str, units: int) -> int:
    """How many characters of a text its first so many UTF-16 units hold."""
    cut = text.encode("utf-16-le", "surrogatepass")[: 2 * max(units, 0)]
    return len(cut.decode("utf-16-le", "surrogatepass"))
