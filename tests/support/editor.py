"""What Label Studio's editor submits, as `tests/live/test_passages.py` finds it in a browser."""


def on_screen(prediction):
    """A prediction's results, as they are submitted when nobody touches them."""
    return [
        {key: value for key, value in result.items() if key != "score"}
        if result["type"] == "relation"
        else result | {"origin": "prediction"}
        for result in prediction["result"]
    ]


def drawn(region):
    return region | {"origin": "manual"}


def relation(head, tail, *labels):
    ends = {"from_id": head["id"], "to_id": tail["id"]}
    return {"type": "relation", "direction": "right", "labels": list(labels), **ends}


def choice(name, value):
    names = {"id": f"{name}-answer", "from_name": name, "to_name": "text"}
    return names | {"type": "choices", "origin": "manual", "value": {"choices": [value]}}
