"""A scorer that shares no code with ours."""


def f1_of(gold, found):
    """By text: spans as tuples, and as the dicts of a JSON line."""
    truth = {(n, *span[:3]) for n, own in enumerate(gold) for span in own}
    given = {(n, s["start"], s["end"], s["label"]) for n, own in enumerate(found) for s in own}
    return 200 * len(truth & given) / (len(truth) + len(given))
