from hypothesis import strategies as st

_AWKWARD = [
    "Anna",
    " ",
    "\r\n",
    "\n\n",
    ". ",
    "-",
    "🚀",
    "👨‍👩‍👧",
    "e\u0301",
    "北京",
    "שלום",
    "ไทย",
]
_INVISIBLE = ["\u200b", "\u200f", "\u00ad", "\ufeff", "\x00", "\ud83d", "\u00a0"]
texts = st.lists(st.text(max_size=6) | st.sampled_from(_AWKWARD + _INVISIBLE), max_size=20).map(
    "".join
)
