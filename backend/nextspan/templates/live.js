// Keeps a page up to date, and sends its buttons and forms as JSON.

// A page's address may hold a login, which fetch refuses.
const here = location.origin + location.pathname;
let last = document.querySelector("main").innerHTML, fading;

// A form that is being filled in stays. The focus goes to the same control, or else to its section.
function replace(shown, fresh) {
  const focused = document.activeElement, hadFocus = shown.contains(focused);
  const section = focused.closest("section[id]")?.id;
  for (const form of shown.querySelectorAll("form")) {
    const twin = [...fresh.querySelectorAll("form")].find((each) => each.id === form.id);
    // The browser sends no event while its file dialogue is open, so an unchanged upload form stays.
    const mayBePicking = form.querySelector("[type=file]") && form.isEqualNode(twin);
    if ("edited" in form.dataset || mayBePicking) twin?.replaceWith(form);
  }
  keepOrder(shown, fresh);
  const selected = selectedText();
  shown.replaceWith(fresh);
  if (selected) select(selected);
  if (!hadFocus) return;
  const place = (section && document.getElementById(section)) || fresh;
  const controls = [...place.querySelectorAll("a, button, input, select")];
  const same = controls.find((each) => each === focused || each.outerHTML === focused.outerHTML);
  if (!same) place.tabIndex = -1;
  (same || place).focus({ preventScroll: true });
}

// The review's items keep their places, and new ones come last, so that none moves under the pointer.
function keepOrder(shown, fresh) {
  const places = [...shown.querySelectorAll(".item")].map((item) => item.id);
  const placeOf = (item) => (places.includes(item.id) ? places.indexOf(item.id) : places.length);
  const items = [...fresh.querySelectorAll(".item")];
  for (const item of items.sort((one, other) => placeOf(one) - placeOf(other))) item.parentNode.append(item);
}

// The selected words, with their section and their place in its text.
function selectedText() {
  if (getSelection().isCollapsed) return null;
  const range = getSelection().getRangeAt(0), before = new Range();
  const section = range.startContainer.parentElement.closest("section[id]");
  before.setStart(section ?? document.querySelector("main"), 0);
  before.setEnd(range.startContainer, range.startOffset);
  return { id: section?.id, words: range.toString(), place: before.toString().length };
}

// Selects those words again, if the new page still has them.
function select({ id, words, place }) {
  const section = document.getElementById(id) ?? document.querySelector("main");
  const text = section.textContent;
  const start = text.startsWith(words, place) ? place : text.indexOf(words);
  if (start < 0) return;
  const pointAt = (offset) => {
    const nodes = document.createTreeWalker(section, NodeFilter.SHOW_TEXT);
    while (nodes.nextNode() && offset > nodes.currentNode.length) offset -= nodes.currentNode.length;
    return [nodes.currentNode, offset];
  };
  getSelection().setBaseAndExtent(...pointAt(start), ...pointAt(start + words.length));
}

// A click is lost if its button is replaced between the press and the release.
let released = Promise.resolve();
document.addEventListener("pointerdown", () => {
  released = new Promise((resolve) => {
    document.addEventListener("pointerup", () => setTimeout(resolve), { once: true });
    setTimeout(resolve, 10000); // a menu or a drag may swallow the release
  });
});

async function refresh({ followsAClick = false } = {}) {
  try {
    const answer = await fetch(here + location.search);
    const page = new DOMParser().parseFromString(await answer.text(), "text/html");
    await released;
    const [shown, fresh] = [document, page].map((each) => each.querySelector("main"));
    // An item that someone else has mended stays for as long as the pointer is on the list.
    if (!followsAClick && shown.querySelector(".item:hover")) {
      for (const item of shown.querySelectorAll(".item"))
        if (!page.getElementById(item.id)) page.getElementById(item.parentNode.id)?.append(item.cloneNode(true));
    }
    if (last !== fresh.innerHTML) {
      last = fresh.innerHTML;
      replace(shown, fresh);
    }
    offline.hidden = true;
  } catch {
    offline.hidden = false;
  }
}

async function send(button, route, body) {
  button.disabled = true;
  const request = { method: "POST", headers: { "Content-Type": "application/json" }, body };
  const answer = await fetch(`${here}/${route}`, request).catch(() => null);
  const reply = await answer?.json().catch(() => null);
  button.disabled = false;
  button.focus({ preventScroll: true });
  said.className = answer?.ok ? "" : "bad";
  said.textContent = reply?.message ?? reply?.error ?? "nextspan did not answer. Try again.";
  clearTimeout(fading);
  fading = setTimeout(() => (said.textContent = ""), answer?.ok ? 10000 : 30000);
  if (answer?.ok) {
    delete button.form?.dataset.edited;
    if (button.form?.querySelector("[type=file]")) button.form.reset();
    await refresh({ followsAClick: true });
  }
}

const inBase64 = (file) =>
  new Promise((resolve) => {
    const reader = new FileReader();
    reader.onload = () => resolve(reader.result.split(",")[1] ?? "");
    reader.readAsDataURL(file);
  });

document.addEventListener("input", ({ target }) => target.form?.setAttribute("data-edited", ""));

// The second half of a double click would hit the item that has moved up.
document.addEventListener("click", ({ target, detail }) => {
  const { post, body = "{}" } = target.dataset;
  if (target.matches("button[data-post]") && detail < 2) send(target, post, body);
});

document.addEventListener("submit", async (event) => {
  event.preventDefault();
  const form = event.target, body = {};
  for (const [name, value] of new FormData(form)) {
    if (value instanceof File) body[name] = { name: value.name, content: await inBase64(value) };
    else body[name] = name === "new" ? [...(body.new ?? []), value] : value;
  }
  send(event.submitter, form.dataset.post, JSON.stringify(body));
});

(async () => {
  while (true) {
    await new Promise((resolve) => setTimeout(resolve, 2000));
    await refresh();
  }
})();
