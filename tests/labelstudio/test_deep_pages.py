import pytest

from nextspan.labelstudio.config.parsing import parse_config
from nextspan.labelstudio.results.texts.hypertext import Hypertext

CONFIG = """<View><HyperText name="page" value="$html"/>
<HyperTextLabels name="label" toName="page"><Label value="Person"/></HyperTextLabels></View>"""


@pytest.mark.parametrize("tags", ["<b><span>", "<div>", "<table><tr><td>"])
def test_a_page_that_closes_no_tag_keeps_its_words_and_nests_no_deeper_than_a_browser(tags):
    (field,) = parse_config(CONFIG).fields
    page = Hypertext("".join(f"{tags}word{n} " for n in range(2000)), field)
    assert page.text.split() == [f"word{n}" for n in range(2000)]
    last = len(page.text) - len("word1999"), len(page.text)
    value = page.value_of(*last)
    assert value["start"].count("/") < 700 and page.ranges_of(value) == [last, last]
