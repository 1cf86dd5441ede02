from nextspan.core import Document, Span
from nextspan.encoders import open_cache
from nextspan.models import Batch
from nextspan.models.repeats import likely_repeats
from tests.support.datasets import EXAMPLES, round_of


def test_a_repeat_is_left_out_where_it_is_a_part_of_a_longer_span(cache_dir):
    tagger = round_of(EXAMPLES[:60], [], cache_dir).tagger
    text = "Zorblat waved. Then Mira Zorblat flew to Lisbon, where Zorblat stayed."
    batch = Batch.cached([Document.from_text(text)], open_cache(cache_dir, tagger.spec.encoding))
    repeats = [Span(start, start + 7, "Person") for start in (25, 55)]
    assert likely_repeats(tagger, batch, repeats) == repeats[1:]
