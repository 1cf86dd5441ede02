"""Label Studio's labelling screen, driven with a mouse."""

import contextlib
import shutil

from playwright.sync_api import expect, sync_playwright

_FLAGS = ["--disable-background-networking", "--disable-component-update", "--disable-quic"]
_TEXT = ".lsf-htx-richtext"

# Where a range of UTF-16 units lies on the screen. A line break is a <br>.
_BOX = """([selector, piece]) => {
  const walker = document.createTreeWalker(document.querySelector(selector), NodeFilter.SHOW_TEXT);
  while (walker.nextNode()) {
    const at = walker.currentNode.data.indexOf(piece);
    if (at < 0) continue;
    const range = document.createRange();
    range.setStart(walker.currentNode, at);
    range.setEnd(walker.currentNode, at + piece.length);
    const box = range.getBoundingClientRect();
    return [box.left, box.right, box.top + box.height / 2];
  }
}"""


@contextlib.contextmanager
def chromium():
    expect.set_options(timeout=90_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=_FLAGS)


def new_page(browser, width=1280, height=720):
    page = browser.new_context(viewport={"width": width, "height": height}).new_page()
    page.set_default_timeout(90_000)
    page.route(lambda url: not url.startswith("http://127.0.0.1"), lambda route: route.abort())
    return page


class Screen:
    def __init__(self, browser, person, **size):
        self.page, self.url = new_page(browser, **size), person.url
        self.page.goto(f"{self.url}/user/login/")
        self.page.fill("#email", person.email)
        self.page.fill("#password", person.password)
        self.page.keyboard.press("Enter")
        self.page.wait_for_url(lambda url: "/user/login" not in url, wait_until="commit")

    def label_all_tasks(self, project):
        self.page.goto(f"{self.url}/projects/{project}/data")
        return self._next_task(self.page.get_by_role("button", name="Label All Tasks").click)

    def submit(self):
        return self._next_task(self.page.get_by_role("button", name="Submit").first.click)

    def highlights(self, count):
        """The text under each span that is drawn."""
        drawn = self.page.locator(f"{_TEXT} .htx-highlight")
        expect(drawn).to_have_count(count)
        return drawn.all_text_contents()

    def remove_span(self, number):
        drawn = self.page.locator(f"{_TEXT} .htx-highlight")
        count = drawn.count()
        drawn.nth(number).click()
        self.page.keyboard.press("Backspace")
        expect(drawn).to_have_count(count - 1)

    def drag(self, label, piece):
        drawn = self.page.locator(f"{_TEXT} .htx-highlight")
        count = drawn.count()
        self.page.locator(".lsf-label", has_text=label).first.click()
        left, right, middle = self.page.evaluate(_BOX, [_TEXT, piece])
        self.page.mouse.move(left + 1, middle)
        self.page.mouse.down()
        self.page.mouse.move(right - 1, middle, steps=5)
        self.page.mouse.up()
        expect(drawn).to_have_count(count + 1)

    def _next_task(self, click):
        with self.page.expect_response(lambda answer: "id=next_task" in answer.url) as served:
            click()
        task = served.value.json()
        text = next(value for value in task["data"].values() if isinstance(value, str))
        expect(self.page.locator(_TEXT)).to_contain_text(text.splitlines()[-1])
        return task
