// The page of the web inbox. Whatever comes from the server is only ever made into text nodes, never into markup.

const SCOPES = { once: "once", session: "for this session", project: "for this project", always: "always" };
const PAUSE_AFTER_MOVE_MS = 700; // A button that has moved cannot be pressed for this long.
const byId = (id) => document.getElementById(id);
const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
const cards = new Map();

const fromLink = new URLSearchParams(location.search).get("token");
const token = fromLink ?? localStorage.getItem("token") ?? "";
history.replaceState(null, "", "/");

function make(tag, className, ...children) {
  const element = document.createElement(tag);
  if (className) element.className = className;
  for (const child of children) element.append(child);
  return element;
}

// Appends the runs of text that `pieces` in view.py makes, marking those that made the call ask.
function appendPieces(element, pieces) {
  for (const [words, decides, escaped] of pieces) {
    const holder = decides ? element.appendChild(make("mark")) : element;
    if (escaped) holder.append(make("span", "escape", words));
    // In a command, a new line is a new command, and must not look like one that only wraps.
    else if (element.className !== "command") holder.append(words);
    else for (const line of words.split(/(\n)/)) holder.append(line === "\n" ? make("span", "break", line) : line);
  }
  return element;
}

function showOrHide(element, words) {
  element.textContent = words;
  element.hidden = !words;
}

function formatDuration(seconds) {
  const [size, unit] = [[86400, "days"], [3600, "h"], [60, "min"]].find(([size]) => seconds >= 2 * size) ?? [1, "s"];
  return `${Math.max(Math.round(seconds / size), 0)} ${unit}`;
}

function formatTime(seconds) {
  const moment = new Date(seconds * 1000);
  const today = moment.toDateString() === new Date().toDateString();
  return moment.toLocaleString([], { dateStyle: today ? undefined : "medium", timeStyle: "short" });
}

async function api(path, body) {
  const options = { headers: { Authorization: `Bearer ${encodeURIComponent(token)}` } };
  if (body) Object.assign(options, { method: "POST", body: JSON.stringify(body) });
  let response, answer;
  try {
    response = await fetch(path, options);
    answer = await response.json();
  } catch {
    throw new Error("the inbox cannot be reached");
  }
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status });
  return answer;
}

function row(status, words, details) {
  const body = make("div", "", make("code", "", words), make("p", "dim", details));
  return status ? make("li", "", make("span", `status ${status}`, status), body) : make("li", "", body);
}

// Shows an alert until it is dismissed. A card that only vanished would look as if the answer had counted.
function showFailure(words) {
  const button = make("button", "", "Dismiss");
  const item = make("li", "", make("div", "", words), button);
  button.onclick = () => changePage(() => item.remove());
  byId("failures").append(item);
}

// One pending request, with the form that answers it.
class Card {
  constructor(request) {
    this.request = request;
    this.element = byId("request").content.firstElementChild.cloneNode(true);
    this.element.dataset.id = request.id;
    this.showCall();
    this.showTerms();
    this.find("[name=approve]").onclick = () => this.send("approve", this.terms());
    this.find("[name=deny]").onclick = () => this.send("deny", {});
  }

  find(selector) {
    return this.element.querySelector(selector);
  }

  showCall() {
    const { request } = this;
    for (const name of ["agent", "tool", "reason"]) this.find(`.${name}`).textContent = request[name];
    const origin = [request.host, request.requester, request.cwd, formatTime(request.created)];
    this.find(".origin").textContent = origin.filter(Boolean).join(" · ");
    const call = this.find(".call");
    if (request.command) call.append(appendPieces(make("pre", "command"), request.command));
    for (const [name, value] of request.fields) {
      call.append(make("p", "field dim", name), appendPieces(make("pre"), value));
    }
    if (request.diff) {
      const diff = call.appendChild(make("pre", "diff"));
      request.diff.forEach((line, number) => {
        const kind = number < 2 ? "place" : { "+": "added", "-": "removed", "@": "place" }[line[0][0][0]];
        diff.append(appendPieces(make("div", kind), line));
      });
    }
    for (const [decision, action, rule, source] of request.findings) {
      this.find(".findings").append(row(decision, action, rule ? `rule ${rule} · ${source}` : source));
    }
    if (request.more) this.find(".findings").append(make("li", "dim", `and ${request.more} more`));
  }

  showTerms() {
    const { request } = this;
    const scope = this.find("[name=scope]");
    for (const [value, words] of Object.entries(SCOPES)) {
      if ([...request.scopes, ...request.scopesWithRule].includes(value)) scope.append(new Option(words, value));
    }
    this.find("[name=rule]").value = request.rules.join("\n");
    scope.onchange = () => {
      for (const part of this.element.querySelectorAll(".grant-only")) part.hidden = scope.value === "once";
      this.find(".rule").hidden ||= !request.scopesWithRule.length;
      this.find("[name=expires] option").textContent = scope.value === "session" ? "with the session" : "never";
      const exact = request.rules.length ? "" : " Without a rule, it allows this exact call.";
      const noRule = request.rules.length ? "" : " No narrow rule fits this call, so write your own.";
      this.find(".coverage").textContent = {
        session: `For this agent's session only.${exact}`,
        project: `For every agent in ${request.project} and its worktrees.${noRule}`,
        always: `For every agent that uses this inbox, in every project.${noRule}`,
      }[scope.value];
    };
  }

  terms() {
    const scope = this.find("[name=scope]").value;
    if (scope === "once") return {};
    const rules = this.find("[name=rule]").value.split("\n").map((rule) => rule.trim()).filter(Boolean);
    const edited = rules.join("\n") !== this.request.rules.join("\n");
    return { scope, rule: edited ? rules : null, expires: this.find("[name=expires]").value || null };
  }

  async send(action, terms) {
    this.busy = true;
    this.failure = null;
    this.refresh();
    try {
      await api(`/api/requests/${this.request.id}/${action}`, { ...terms, note: this.find("[name=note]").value });
    } catch (error) {
      this.busy = false;
      // Without a reply, or with the store down, the answer may have been stored all the same.
      const result = error.status < 500 ? "did not count" : "may not have counted";
      this.failure = `Your “${action}” ${result}: ${error.message}.`;
      changePage(() => (this.element.isConnected ? showOrHide(this.find(".problem"), error.message) : this.remove()));
    }
  }

  remove() {
    this.element.remove();
    if (this.failure) showFailure(this.failure);
  }

  setStatus({ waiting, remaining }) {
    this.waiting = waiting;
    this.deadline = remaining === null ? null : performance.now() + remaining * 1000;
  }

  // Whether the buttons have moved since this was last called.
  hasMoved() {
    const top = this.find(".buttons").getBoundingClientRect().top;
    const moved = this.top === undefined || Math.abs(top - this.top) > 1;
    this.top = top;
    return moved;
  }

  refresh() {
    const now = performance.now();
    const left = this.deadline === null ? null : (this.deadline - now) / 1000;
    const expired = left !== null && left <= 0;
    const notes = [
      left === null ? "" : expired ? "Expired." : `Expires in ${formatDuration(left)}.`,
      this.waiting ? "" : "The agent's process is gone. An answer is kept for its next try at this call.",
    ].filter(Boolean).join(" ");
    if (this.find(".time-left").textContent !== notes) this.find(".time-left").textContent = notes;
    for (const button of this.element.querySelectorAll("button")) {
      button.disabled = Boolean(this.busy) || expired || now < this.disabledUntil;
    }
  }
}

function showPending({ pending, total }) {
  const ids = new Set(pending.map((request) => request.id));
  for (const [id, card] of cards) {
    if (ids.has(id)) continue;
    card.remove();
    cards.delete(id);
  }
  for (const request of pending) {
    if (!cards.has(request.id)) {
      cards.set(request.id, new Card(request));
      byId("pending").append(cards.get(request.id).element);
    }
    cards.get(request.id).setStatus(request);
    cards.get(request.id).refresh();
  }
  byId("none").hidden = total > 0;
  byId("count").textContent = total || "";
  showOrHide(byId("more"), total > pending.length ? `${total - pending.length} more wait behind these.` : "");
  document.title = `${total ? `(${total}) ` : ""}gatepost inbox`;
}

function grantRow(grant) {
  const button = make("button", "", "Revoke");
  const failed = (error) => changePage(() => showFailure(`Revoking ${grant.text} failed: ${error.message}.`));
  button.onclick = () => api(`/api/grants/${grant.id}/revoke`, {}).catch(failed);
  const item = row("", grant.text, grant.details);
  item.append(button);
  return item;
}

function showList(id, items, makeRow) {
  const list = byId(id);
  if (list.shown === JSON.stringify(items)) return;
  list.shown = JSON.stringify(items);
  list.replaceChildren(...(items.length ? items.map(makeRow) : [make("li", "empty", "None yet.")]));
}

// Makes a change to the page, and briefly disables the buttons that it moved, so that a click meant for one request
// cannot land on another.
function changePage(change) {
  for (const card of cards.values()) card.hasMoved();
  change();
  for (const card of cards.values()) {
    if (card.hasMoved()) card.disabledUntil = performance.now() + PAUSE_AFTER_MOVE_MS;
    card.refresh();
  }
}

function show(state) {
  showOrHide(byId("error"), "");
  document.querySelector("main").hidden = false;
  byId("approver").textContent = `answering as ${state.approver}`;
  showPending(state);
  showList("recent", state.recent, (item) => row(item.status, item.text, `${formatTime(item.at)} · ${item.details}`));
  showList("grants", state.grants, grantRow);
}

setInterval(() => cards.forEach((card) => card.refresh()), 200);
for (let version = ""; ; await sleep(200)) {
  try {
    const state = await api(`/api/state?after=${version}&known=${[...cards.keys()]}`);
    localStorage.setItem("token", token);
    version = state.version;
    changePage(() => show(state));
  } catch (error) {
    version = "";
    if (error.status === 401) {
      document.querySelector("main").hidden = true;
      showOrHide(byId("error"), "This page needs a token. Open the link that gatepost serve printed.");
      break;
    }
    changePage(() => showOrHide(byId("error"), `Trying again, as ${error.message}.`));
    await sleep(1500);
  }
}
