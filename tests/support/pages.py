"""Configs with markup, and pages that are awkward to count in."""

from nextspan.importing.configs import LABELS
from tests.support.studio import CONFIG, region


def _labels(labels):
    return "".join(f'<Label value="{label}"/>' for label in labels)


def html_config(labels=LABELS, tag="HyperTextLabels", more=""):
    """As Label Studio's template has it."""
    return (
        f'<View><{tag} name="ner" toName="text">{_labels(labels)}</{tag}>'
        f'<View><HyperText name="text" value="$text" {more}/></View></View>'
    )


def dialogue_config(labels=LABELS):
    return (
        f'<View><ParagraphLabels name="ner" toName="chat">{_labels(labels)}</ParagraphLabels>'
        '<Paragraphs name="chat" value="$turns" layout="dialogue" nameKey="who" textKey="said"/>'
        "</View>"
    )


TWO_TAGS = (
    f'<View><Labels name="who" toName="title,body">{_labels(["Person", "Organisation"])}</Labels>'
    f'<Labels name="where" toName="body">{_labels(["Place"])}</Labels>'
    '<Text name="title" value="$title"/><Text name="body" value="$body"/></View>'
)

# Another model's work on "She left the Bank of Lima today."
RICH_CONFIG = CONFIG.replace(
    "</View>",
    "<Relations/>"
    '<Choices name="sure" toName="text" perRegion="true"><Choice value="yes"/></Choices>'
    '<Choices name="mood" toName="text"><Choice value="calm"/></Choices></View>',
)
MOOD = {
    "id": "m",
    "from_name": "mood",
    "to_name": "text",
    "type": "choices",
    "value": {"choices": ["calm"]},
}
EXTRAS = [
    {"type": "relation", "from_id": "bank", "to_id": "she", "direction": "right"},
    MOOD
    | {"id": "bank", "from_name": "sure", "value": {"start": 13, "end": 25, "choices": ["yes"]}},
    MOOD,
]
THEIRS = [
    region(13, 25, "Organisation") | {"id": "bank"},
    region(21, 25, "Place") | {"id": "town"},
    region(0, 3, "Person") | {"id": "she"},
    *EXTRAS,
]

# Each shows "Anna Berg", then "zebra", then "Lisbon".
PAGES = {
    "bare": "Anna Berg fed a zebra in Lisbon.",
    "whole": "<!DOCTYPE html>\n<html>\n<head><title>Bob</title>"
    "<style>p{margin:2px}</style></head>\n<body>\n"
    "<p>Anna Berg fed a zebra in Lisbon.</p>\n</body>\n</html>\n",
    "entities": "<p>R&amp;D &lt;3 &mdash; Anna Berg fed a&nbsp;zebra in &#76;isbon &copy 1.</p>",
    "breaks": "<p>Note<br>Today,<br/><br>Anna Berg fed a zebra<br>in Lisbon.</p>",
    "table": "<table><tr><th>Who<th>What<tr><td>Anna Berg fed<td>a zebra in Lisbon.</table>",
    "inline": "<p><b>An</b>na <i><u>Berg</u></i> fed a ze<em>br</em>a in <a>Lis</a>bon.</p>",
    "script": "<p>Then <script>var a = '<p>Bob</p>';</script>Anna Berg fed a zebra in Lisbon.</p>",
    "style": "<div>Now<style>b > i {color: red}</style> Anna Berg fed a zebra in Lisbon.</div>",
    "spaces": "<div>\n   <p> So,  Anna \t Berg\r\n   fed a    zebra   in\n\nLisbon.  </p>\n</div>",
    "emoji": "<p>🚀 👨‍👩‍👧 Anna Berg 🎉 fed a zebra 🦓 in Lisbon. &#x1F600;</p>",
    "comments": "<p>So <!-- Bob <b> -->Anna Berg<!----> fed a zebra in <![CDATA[x]]>Lisbon.</p>",
    "lists": "<ul><li>One<li>Two<ol><li>Anna Berg fed a zebra<li>in Lisbon.</ol></ul>",
    "unclosed": "<p><b>News<p>More</p><p>Anna Berg fed a zebra</div></p><p>in Lisbon.",
    "misnested": "<b>So <i>it</b> was:</i> Anna Berg <b>fed <p>a</b> zebra</p> in Lisbon.",
    "pre": "<pre>\n  a = 1\n\nAnna Berg   fed a zebra\r\nin Lisbon.</pre>",
    "hidden": '<p hidden>Bob</p><p><span style="display: none">Oslo</span>Anna Berg fed a zebra '
    "in Lisbon.</p>",
    "media": '<img src="http://127.0.0.1:1/a.png"><iframe src="http://127.0.0.1:1/">Bob</iframe>'
    '<svg width="9" height="9"><path d="M0 0"/></svg> Anna Berg fed a zebra in Lisbon.',
    "form": "<select><option>Bob<option>Oslo</select><textarea>x</textarea><noscript>On</noscript>"
    "<P>Anna Berg fed a <INPUT> zebra in Lisbon.</P>",
    "strays": "<table>Above<tr><td>Cell</td></tr></table><h2>Anna Berg fed a zebra in Lisbon.</h2>",
    "scripts": "<p>שלום 北京 e\u0301 <span>Anna Berg fed a zebra in Lisbon.</span></p>"
    "<template><p>Bob</p></template>",
    "noscript": "<noscript>On</noscript><p>So <noscript><b>Bob</b><img src=a></noscript></p>"
    "<p>Anna Berg fed a zebra in Lisbon.</p>",
    "capitals": '<p style="text-transform: uppercase">Anna Berg fed a zebra in Lisbon.</p>',
}
