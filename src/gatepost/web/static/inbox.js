// The page of the web inbox: it follows the store, and shows the requests, the recent decisions and the grants.

import { api, beginSignIn, finishSignIn, hasToken, keepToken, signOut, useToken } from "/api.js";
import { Card, projectName } from "/card.js";
import {
  byId, changePage, enable, formatTime, make, onAnswer, refreshButtons, row, sentence, showFailure, showOrHide,
} from "/dom.js";

const KEEP_ENDED_MS = 10 * 60 * 1000;
const FILTERS = ["text", "agent", "project"];
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const cards = new Map();
let pages = 1;
let asking = new AbortController(); // Aborted when the page wants another view than the one it is waiting for.

function removeCards(isGone) {
  for (const [id, card] of cards) {
    if (!isGone(card)) continue;
    card.element.remove();
    cards.delete(id);
  }
  byId("gone-section").hidden = !byId("gone").children.length;
  byId("clear").classList.toggle("unneeded", ![...cards.values()].some((card) => card.endedAt));
}

function placeCard(card) {
  const list = byId(card.status.waiting ? "pending" : "gone");
  if (card.element.parentNode === list) return;
  const later = [...list.children].find((other) => cards.get(other.dataset.id).request.created > card.request.created);
  list.insertBefore(card.element, later ?? null);
}

function showPending({ pending, ended, total, matching, notice }) {
  for (const [id, outcome] of Object.entries(ended)) cards.get(id)?.end(outcome);
  for (const request of pending) {
    if (!cards.has(request.id)) {
      cards.set(request.id, new Card(request, () => removeCards((card) => card.request === request)));
    }
    cards.get(request.id).setStatus(request);
    placeCard(cards.get(request.id));
  }
  const ids = new Set(pending.map((request) => request.id));
  removeCards((card) => (card.endedAt ? performance.now() - card.endedAt > KEEP_ENDED_MS : !ids.has(card.request.id)));
  const filtered = FILTERS.some((name) => byId(name).value);
  const none = filtered ? "No request matches." : "Nothing is waiting. New requests appear here by themselves.";
  showOrHide(byId("none"), cards.size ? "" : sentence(notice) || none);
  showOrHide(byId("more"), matching > pending.length ? `Show more (${matching - pending.length} are not shown)` : "");
  byId("all").hidden = !filtered;
  byId("count").textContent = filtered ? `${matching} of ${total}` : total || "";
  document.title = `${total ? `(${total}) ` : ""}gatepost inbox`;
}

// Calls `draw` only if `items` have changed, since drawing would close an open menu or end a selection of text.
function redraw(element, items, draw) {
  if (element.shown !== JSON.stringify(items)) draw();
  element.shown = JSON.stringify(items);
}

function showChoices(select, values, nameOf) {
  const chosen = select.value;
  const choices = [...new Set([...values, chosen])].filter(Boolean).sort();
  const isAmbiguous = (value) => choices.some((other) => other !== value && nameOf(other) === nameOf(value));
  redraw(select, choices, () => {
    const options = choices.map((value) => new Option(isAmbiguous(value) ? value : nameOf(value), value));
    select.replaceChildren(select.options[0], ...options);
    select.value = chosen;
  });
}

function showList(list, items, makeRow) {
  redraw(list, items, () => list.replaceChildren(...(items.length ? items.map(makeRow) : [make("li", "empty", "None yet.")])));
}

function grantRow(grant) {
  const item = row("", grant.text, grant.details);
  if (!grant.mayRevoke) return item;
  const button = item.appendChild(make("button", "", "Revoke"));
  onAnswer(button, async () => {
    enable(button, false);
    try {
      await api(`/api/grants/${grant.id}/revoke`, {});
    } catch (error) {
      enable(button, true);
      changePage(() => showFailure(`Revoking ${grant.text} failed: ${error.message}.`));
    }
  });
  return item;
}

function show(state) {
  document.body.classList.remove("out-of-touch");
  showOrHide(byId("error"), "");
  document.querySelector("main").hidden = false;
  byId("approver").textContent = `answering as ${state.approver}`;
  byId("sign-out").hidden = !state.signedIn;
  showChoices(byId("agent"), state.agents, String);
  showChoices(byId("project"), state.projects, projectName);
  showPending(state);
  showList(byId("recent"), state.recent, (item) => row(item.status, item.text, `${formatTime(item.at)} · ${item.details}`));
  showList(byId("grants"), state.grants, grantRow);
}

// Says why the page shows nothing, and how to get in.
function showLockedOut(words, signIn) {
  document.querySelector("main").hidden = byId("sign-out").hidden = true;
  byId("approver").textContent = "";
  byId("sign-in").hidden = !signIn;
  showOrHide(byId("error"), words);
  document.title = "gatepost inbox";
}

function whyLockedOut({ status, signIn, message }) {
  if (status === 403) return sentence(message);
  if (signIn) return hasToken() ? "Your sign-in has expired." : "";
  if (!hasToken()) return "This page needs a token. Open the link that gatepost serve printed.";
  return "This link has expired. gatepost serve prints new links each time it starts, unless it is given --remember. " +
    "Open the new one, or ask whoever runs it for yours.";
}

async function follow() {
  for (let after = ""; ; await sleep(200)) {
    if (asking.signal.aborted) [asking, after] = [new AbortController(), ""];
    const { signal } = asking;
    const known = [...cards.keys()].filter((id) => !cards.get(id).endedAt);
    const filter = Object.fromEntries(FILTERS.map((name) => [name, byId(name).value]));
    try {
      const state = await api("/api/state", { after, known, pages, ...filter }, signal);
      keepToken();
      changePage(() => show(state));
      after = state.version;
    } catch (error) {
      after = "";
      if (signal.aborted) continue;
      if (error.status === 401 || error.status === 403) return showLockedOut(whyLockedOut(error), error.signIn);
      changePage(() => {
        document.body.classList.add("out-of-touch");
        showOrHide(byId("error"), `This page is out of touch, as ${error.message}. It keeps trying.`);
      });
      await sleep(1500);
    }
  }
}

function showView(count) {
  pages = count;
  asking.abort();
}

function filterChanged() {
  changePage(() => removeCards((card) => card.endedAt));
  showView(1);
}

for (const name of FILTERS) byId(name).oninput = filterChanged;
byId("all").onclick = () => {
  for (const name of FILTERS) byId(name).value = "";
  filterChanged();
};
byId("more").onclick = () => showView(pages + 1);
byId("clear").onclick = () => changePage(() => removeCards((card) => card.endedAt));
byId("sign-in").onclick = () => beginSignIn(byId("text").value).catch((error) => showLockedOut(sentence(error.message), true));
byId("sign-out").onclick = () => signOut().catch((error) => showFailure(`Signing out failed: ${error.message}.`));
setInterval(() => {
  cards.forEach((card) => card.refresh());
  refreshButtons();
}, 200);

const parameters = new URLSearchParams(location.search);
history.replaceState(null, "", "/");
if (parameters.has("token")) useToken(parameters.get("token"));
try {
  byId("text").value = (parameters.has("state") ? await finishSignIn(parameters) : parameters.get("request")) ?? "";
  follow();
} catch (error) {
  showLockedOut(sentence(error.message), true);
}
