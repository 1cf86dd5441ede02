"""Texts, configs and annotations as people bring them."""

import pytest

from nextspan.errors import NextspanError
from tests.support.faults import Relay
from tests.support.studio import CONFIG, region, sample_tasks, spans_in

CHOICES = '<Choices name="c" toName="text"><Choice value="x"/></Choices>'


@pytest.mark.parametrize("tags", ["", f'<Text name="text" value="$text"/>{CHOICES}'])
def test_a_config_without_labels_is_refused_where_the_user_sees_it(backend, new_project, tags):
    project = new_project([], f"<View>{tags}</View>")
    with pytest.raises(NextspanError, match='no <Labels> tag. nextspan needs a <Labels toName="'):
        backend.connect(project)
    assert "needs a <Labels" in backend.wait(project, state="failed")["error"]


def test_blank_tasks_get_one_result_each_and_come_last(backend, new_project):
    project = new_project([{"text": ""}, {"text": " \n"}, *sample_tasks(70, labelled=60)])
    backend.connect(project)
    backend.settle(project)
    assert set(project.order()[-2:]) == set(project.ids[:2])
    found = backend.predict(project, "", " ", {"text": None}, {}, "🚀 Anna flew to Lisbon.")
    assert found[:4] == [[]] * 4 and spans_in(found[4])[0] == (2, 6, "Person")
    assert [each["value"]["text"] for each in found[4]] == ["Anna", "Lisbon"]


def test_aliases_nested_data_and_awkward_spans(backend, new_project):
    config = CONFIG.replace("$text", "$doc.body").replace('"Place"', '"Place" alias="Titre 2"')
    result = [region(0, 12, "Organisation"), region(8, 12, "Titre 2"), region(16, 20, "Titre 2")]
    result.append(region(21, 25, "Person", "Titre 2"))
    data = {"doc": {"body": "Bank of Oslo in Lima Anna"}}
    tasks = [{"data": data, "annotations": [{"result": result}]}, {"data": data}]
    project = new_project(tasks, config.replace("</View>", f"{CHOICES}</View>"))
    backend.connect(project)
    assert backend.settle(project)["adjusted"] == {"several_labels": 1}
    (row,) = project.predictions()
    assert spans_in(row["result"])[:3] == spans_in(result)[:3]


def test_a_url_is_read_only_from_label_studio(backend, new_project, studio):
    project = new_project([], CONFIG.replace('valueType="text"', 'valueType="url"'))
    text = "🚀 It rained.\r\nAnna flew to Lisbon."
    upload = {
        "files": {"file": ("note.txt", text.encode())},
        "params": {"commit_to_project": "false"},
    }
    project.api.call("POST", f"/api/projects/{project.id}/import", **upload)
    (stored,) = project.api.get(f"/api/projects/{project.id}/file-uploads", all="true")
    address = "/data/upload/" + stored["file"].split("upload/")[-1]
    spans = [region(14, 18, "Person"), region(27, 33, "Place")]
    with Relay(studio) as elsewhere:
        project.add([{"text": each} for each in (address, address[6:], elsewhere.url + address)])
        project.label(project.ids[0], spans)
        backend.connect(project)
        assert (
            "name a file that Label Studio does not serve" in backend.settle(project)["warnings"][0]
        )
        found, foreign = backend.predict(project, address, elsewhere.url + address)
        assert [each["value"]["text"] for each in found] == ["Anna", "Lisbon"]
        assert foreign == [] and elsewhere.calls == []


def test_several_annotations_an_edited_text_and_changed_labels(backend, new_project):
    text = "Zorb met Quill"
    project = new_project([{"text": text}, *sample_tasks(10)], maximum_annotations=2)
    task = project.ids[0]
    project.label(task, [region(0, 4, "Person")], ground_truth=True)
    project.label(task, [region(0, 4, "Place")])
    backend.connect(project)
    status = backend.settle(project, adjusted={"several_annotations": 1})
    assert spans_in(*backend.predict(project, text)) == [(0, 4, "Person")] and status["queue"]

    project.api.call("PATCH", f"/api/tasks/{task}/", {"data": {"text": f"Then {text}"}})
    assert backend.fit(project)["adjusted"]["edited_text"] == 1
    assert spans_in(*backend.predict(project, text)) == [(0, 4, "Person")]

    project.change(label_config=CONFIG.replace("</Labels>", '<Label value="Firm"/></Labels>'))
    backend.fit(project)
    project.add([{"text": "Zorb met Quill!"}])
    project.label(project.ids[-1], [region(0, 4, "Person"), region(9, 14, "Firm")])
    backend.settle(project, labelled=2)
    assert (9, 14, "Firm") in spans_in(*backend.predict(project, text)), (
        "the old task is open on it"
    )


def test_a_named_encoder_that_lacks_the_script_gets_advice(backend, new_project):
    project = new_project([{"text": "สมชายอยู่ที่กรุงเทพ"}, {"text": "王明住在北京。"}])
    backend.connect(project, encoder="FacebookAI/roberta-base")
    assert "Unset NEXTSPAN_ENCODER" in backend.settle(project)["warnings"][0]


def test_a_pool_too_large_is_served_from_a_moving_window(own_backend, new_project):
    limits = {"NEXTSPAN_POOL_TOKENS": 100, "NEXTSPAN_MAX_TASK_CHARACTERS": 300}
    backend = own_backend(NEXTSPAN_TAGGER="lexical", **limits)
    project = new_project([*sample_tasks(60, labelled=5), {"text": "long " * 100}])
    backend.connect(project)
    status = backend.settle(project)
    first = set(project.order())
    assert len(first) < 15 and "NEXTSPAN_MAX_TASK_CHARACTERS" in status["warnings"][0]
    for task in status["queue"][:3]:
        project.label(task)
    assert set(backend.settle(project, labelled=8)["queue"]) - first
