"""Label Studio's labelling screen, driven with a mouse."""

import contextlib
import shutil

from playwright.sync_api import expect, sync_playwright

from tests.support.waiting import PATIENCE, until

_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-quic",
    "--disable-gpu",
    # No other host is reached. Playwright's own filter would switch the browser's cache off.
    "--no-proxy-server",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
]
_TEXTS = ".lsf-htx-richtext, .lsf-paragraphs"
# Where the last use of some words begins and ends on the screen, in whichever nodes they lie.
_BOX = """([selector, piece]) => {
  let found;
  for (const shown of document.querySelectorAll(selector)) {
    const frame = shown.contentDocument, at = frame ? shown.getBoundingClientRect() : {x: 0, y: 0};
    const walker = document.createTreeWalker(frame?.body ?? shown, NodeFilter.SHOW_TEXT);
    let text = "", places = [];
    while (walker.nextNode()) {
      const node = walker.currentNode;
      text += node.data;
      places.push(...Array.from({length: node.length}, (_, n) => [node, n]));
    }
    const first = text.lastIndexOf(piece);
    if (first < 0) continue;
    const [a, b] = [first, first + piece.length - 1].map(n => {
      const [node, offset] = places[n], range = node.ownerDocument.createRange();
      range.setStart(node, offset);
      range.setEnd(node, offset + 1);
      return range.getBoundingClientRect();
    });
    const middle = box => at.y + box.top + box.height / 2;
    found = [[at.x + a.left + 1, middle(a)], [at.x + b.right - 1, middle(b)]];
  }
  return found;
}"""
# The words under each region, from all the pieces in which it is drawn.
_DRAWN = """() => Htx.annotationStore.selected.regions.filter(r => !r.classification)
  .map(r => (r._spans ?? []).filter(s => s.isConnected).map(s => s.textContent).join(""))"""


@contextlib.contextmanager
def chromium():
    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)


def new_page(browser, width=1280, height=720):
    page = browser.new_context(viewport={"width": width, "height": height}).new_page()
    page.set_default_timeout(PATIENCE * 300)
    return page


class Screen:
    def __init__(self, browser, person, **size):
        self.page, self.url = new_page(browser, **size), person.url
        cookies = person.session.cookies.items()
        self.page.context.add_cookies(
            [{"name": name, "value": value, "url": self.url} for name, value in cookies]
        )

    def label_all_tasks(self, project):
        self.page.goto(f"{self.url}/projects/{project}/data")
        return self._next_task(self.page.get_by_role("button", name="Label All Tasks").click)

    def open(self, project, task):
        """As a click on its row does, which takes no lock on it."""
        self.page.goto(f"{self.url}/projects/{project}/data?task={task}")
        self.page.wait_for_function("id => window.Htx?.task?.id == id && !Htx.isLoading", arg=task)

    def open_the_table(self, project):
        """Label Studio makes a project's first tab on this visit.

        A link to a task in a project without a tab has it fetch the task twice at once. On a busy
        machine it may then draw no span, also of an annotation and with no backend connected.
        """
        self.page.goto(f"{self.url}/projects/{project}/data")
        self.page.wait_for_url(lambda url: "tab=" in url)

    def submit(self):
        return self._next_task(self.page.get_by_role("button", name="Submit").first.click)

    def highlights(self, count):
        """The text under each span that is drawn."""

        def drawn():
            found = self.page.evaluate(_DRAWN)
            return len(found) == count and all(found) and [found]

        return until(drawn)[0]

    def remove_span(self, number):
        count = len(self.page.evaluate(_DRAWN))
        self.page.locator(".htx-highlight").nth(number).click()
        self.page.keyboard.press("Backspace")
        self.highlights(count - 1)

    def drag(self, label, *pieces, within=_TEXTS, adds=1):
        """From the start of the first piece of text to the end of the last."""
        count = len(self.page.evaluate(_DRAWN))
        self.page.locator(".lsf-label", has_text=label).first.click()
        boxes = [until(lambda p=piece: self.page.evaluate(_BOX, [within, p])) for piece in pieces]
        self.page.mouse.move(*boxes[0][0])
        self.page.mouse.down()
        self.page.mouse.move(*boxes[-1][1], steps=5)
        self.page.mouse.up()
        self.highlights(count + adds)

    def _next_task(self, click):
        with self.page.expect_response(lambda answer: "id=next_task" in answer.url) as served:
            click()
        task = served.value.json()
        self.page.wait_for_function(
            "id => window.Htx?.task?.id == id && !Htx.isLoading", arg=task["id"]
        )
        return task
