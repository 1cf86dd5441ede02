"""A real OpenAI-compatible server with a very small model, and repeats marked in Chromium."""

import json
import sys
from pathlib import Path

from huggingface_hub import snapshot_download

from nextspan.demo.studio import free_port, running
from tests.support.backend import environment
from tests.support.browser import Screen
from tests.support.studio import sample_tasks, spans_in
from tests.support.waiting import until

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
_FILES = ["*config.json", "tokenizer.json", "special_tokens_map.json", "model.safetensors"]


def brief_model(folder):
    """The model, with a limit on a reply's time. On some texts it repeats itself for minutes."""
    folder.mkdir()
    for file in Path(snapshot_download(MODEL, allow_patterns=_FILES)).iterdir():
        (folder / file.name).symlink_to(file)
    limited = json.loads((path := folder / "generation_config.json").read_text()) | {"max_time": 3}
    path.unlink()
    path.write_text(json.dumps(limited))
    return folder


def test_a_real_server_is_asked_and_its_tokens_are_counted(own_backend, new_project, tmp_path):
    url = f"http://127.0.0.1:{(port := free_port())}"
    program = str(Path(sys.executable).with_name("transformers"))
    command = [program, "serve", "--host", "127.0.0.1", "--port", str(port), "--dtype", "float32"]
    with running(command, environment(), tmp_path / "llm.log", url, lambda: None):
        settings = {"URL": f"{url}/v1", "MODEL": brief_model(tmp_path / "model"), "BUDGET": 1}
        backend = own_backend(
            NEXTSPAN_TAGGER="lexical", **{f"NEXTSPAN_LLM_{k}": v for k, v in settings.items()}
        )
        backend.connect(project := new_project(sample_tasks(5)))
        status = backend.wait(project, lambda status: (status["llm"] or {}).get("requests"))
    assert min(status["llm"]["tokens"].values()) > 0 and status["llm"]["stopped"] == "budget"
    assert not status["warnings"]


def test_one_drawn_span_marks_its_repeats_and_what_is_on_screen_is_saved(
    backend, new_project, browser, ann
):
    text = "😀 Lima, Limassol, Lima and Lima Road. Anna left Lima, said Anna."
    project = new_project([{"text": text}, {"text": ""}])
    backend.connect(project)
    backend.settle(project)
    screen = Screen(browser, ann)
    task = screen.label_all_tasks(project.id)
    screen.page.get_by_text("Auto-Annotation").click()
    screen.drag("Place", "Lima", adds=3)
    screen.remove_span(0)
    screen.drag("Person", "Anna", adds=2)
    shown = screen.highlights(4)
    screen.submit()
    (saved,) = until(lambda: project.api.get(f"/api/tasks/{task['id']}/annotations/"))
    spans = spans_in(saved["result"])
    assert spans == [(18, 22, "Place"), (38, 42, "Person"), (48, 52, "Place"), (59, 63, "Person")]
    assert sorted(shown) == sorted(text[start:end] for start, end, _ in spans)


def test_after_reset_a_name_gets_its_repeats_under_another_label(
    backend, new_project, browser, ann
):
    text = "Anna Berg flew to Lisbon. The zebra met a zebra, and then a zebra left."
    project = new_project([*sample_tasks(30, labelled=30), {"text": text}, {"text": ""}])
    backend.connect(project)
    backend.settle(project)
    screen = Screen(browser, ann)
    task = screen.label_all_tasks(project.id)
    screen.page.get_by_text("Auto-Annotation").click()
    screen.highlights(2)
    screen.drag("Organisation", "zebra", adds=3)
    screen.page.get_by_label("Reset").click()
    screen.highlights(2)
    # The editor takes two releases on one spot within 450 ms for a double click, of one label.
    screen.page.wait_for_timeout(500)
    screen.drag("Place", "zebra", adds=3)
    screen.submit()
    (saved,) = until(lambda: project.api.get(f"/api/tasks/{task['id']}/annotations/"))
    assert [label for *_, label in spans_in(saved["result"])[2:]] == ["Place"] * 3


def test_connect_can_keep_a_project_from_the_llm(backend, new_project):
    project = new_project(sample_tasks(3))
    backend.connect(project, strategy="RS")
    backend.run("connect", "--project", project.id, "--url", backend.url, "--llm-budget", 0)
    assert json.loads(project.backend()["extra_params"]) == {"strategy": "RS", "llm_budget": 0}
