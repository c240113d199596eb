// What all parts of the page share. Whatever comes from the server is only ever made into text nodes, never into markup.

const PAUSE_AFTER_MOVE_MS = 700;
const answerButtons = new WeakMap(); // For each: whether it is wanted, and until when it is held back.

export const byId = (id) => document.getElementById(id);

export function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  for (const child of children) element.append(child);
  return element;
}

export function showOrHide(element, words) {
  if (element.textContent !== words) element.textContent = words;
  element.hidden = !words;
}

// One of the server's messages, which are lowercase and have names in backticks, as a sentence.
export function sentence(message) {
  const words = message.replace(/^[a-z]/, (first) => first.toUpperCase()).replaceAll("`", "");
  return words && `${words}.`;
}

export function formatDuration(seconds) {
  const [size, unit] = [[86400, "days"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.max(Math.round(seconds / size), 0)} ${unit}`;
}

export function formatTime(seconds) {
  const moment = new Date(seconds * 1000);
  const today = moment.toDateString() === new Date().toDateString();
  return moment.toLocaleString([], { dateStyle: today ? undefined : "medium", timeStyle: "short" });
}

export function row(status, words, details) {
  const body = make("div", "", make("code", "", words), make("p", "dim", details));
  return status ? make("li", "", make("span", `status ${status}`, status), body) : make("li", "", body);
}

// Shows an alert until it is dismissed, so that an answer which did not count cannot be taken for one that did.
export function showFailure(words) {
  const button = make("button", "", "Dismiss");
  const item = make("li", "", make("div", "", words), button);
  button.onclick = () => changePage(() => item.remove());
  byId("failures").append(item);
}

// Makes `button` one that changes the store. A press meant for another button must never land on it, so it ignores the
// second click of a double click, and is disabled for a moment after it has moved, and while the page is out of touch.
export function onAnswer(button, answer) {
  button.classList.add("answer");
  answerButtons.set(button, { wanted: true, heldUntil: 0 });
  button.onclick = (event) => event.detail > 1 || answer();
}

export function enable(button, wanted) {
  answerButtons.get(button).wanted = wanted;
  refreshButton(button);
}

export function refreshButtons() {
  document.querySelectorAll("button.answer").forEach(refreshButton);
}

function refreshButton(button) {
  const { wanted, heldUntil } = answerButtons.get(button);
  button.disabled = !wanted || performance.now() < heldUntil || document.body.classList.contains("out-of-touch");
}

// Makes a change to the page, and holds back the answer buttons that it moved or added.
export function changePage(change) {
  const tops = () => [...document.querySelectorAll("button.answer")].map((it) => [it, it.getBoundingClientRect().top]);
  const before = new Map(tops());
  change();
  for (const [button, top] of tops()) {
    const moved = !before.has(button) || Math.abs(top - before.get(button)) > 1;
    if (moved) answerButtons.get(button).heldUntil = performance.now() + PAUSE_AFTER_MOVE_MS;
  }
  refreshButtons();
}
