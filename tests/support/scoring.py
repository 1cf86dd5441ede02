"""A scorer that shares no code with ours."""


def f1_of(gold, found):
    """By text: spans as tuples, and as the dicts of a JSON line."""
    truth = {(n, *span[:3]) for n, own in enumerate(gold) for span in own}
    given = {(n, s["start"], s["end"], s["label"]) for n, own in enumerate(found) for s in own}
    return 200 * len(truth & given) / (len(truth) + len(given))


def covered_by(text, gold, scored):
    """For each gold span, the lowest score among its letters and digits.

    `scored` are tuples of start, end and score. A character in none of them scores 0.
    """
    scores = [0] * len(text)
    for start, end, score in scored:
        scores[start:end] = [max(old, score) for old in scores[start:end]]
    return [
        min((scores[n] for n in range(span[0], span[1]) if text[n].isalnum()), default=float("inf"))
        for span in gold
    ]


def f1_by_overlap(truth, guessed):
    """Each is a list of start, end and label for each document. A pair shares half its union."""
    right = 0
    for true_spans, guessed_spans in zip(truth, guessed, strict=True):
        left = [(set(range(start, end)), label) for start, end, label in true_spans]
        for start, end, label in guessed_spans:
            ours = set(range(start, end))
            for theirs, true_label in left:
                if label == true_label and 2 * len(ours & theirs) >= len(ours | theirs):
                    left.remove((theirs, true_label))
                    right += 1
                    break
    return 200 * right / sum(map(len, [*truth, *guessed]))
