// One request, with the form that answers it.

import { api } from "/api.js";
import { drawCall, drawFields } from "/call.js";
import {
  byId, changePage, enable, formatDuration, formatTime, make, onAnswer, row, sentence, showFailure, showOrHide,
} from "/dom.js";

const SCOPES = { once: "once", session: "for this session", project: "for this project", always: "always" };

export const projectName = (path) => path.split("/").at(-1) || path;

export class Card {
  // `remove` takes the card off the page, once this page's own answer has ended its request.
  constructor(request, remove) {
    Object.assign(this, { request, remove });
    this.element = byId("request").content.firstElementChild.cloneNode(true);
    this.element.dataset.id = request.id;
    this.showCall();
    this.find("[name=rule]").value = request.rules.join("\n");
    this.find("[name=scope]").onchange = () => this.showTerms();
    onAnswer(this.find("[name=approve]"), () => this.send("approve", this.terms()));
    onAnswer(this.find("[name=deny]"), () => this.send("deny", {}));
  }

  find(selector) {
    return this.element.querySelector(selector);
  }

  showCall() {
    const { request } = this;
    for (const name of ["agent", "tool", "reason"]) this.find(`.${name}`).textContent = request[name];
    showOrHide(this.find(".project"), projectName(request.project));
    const origin = [request.host, request.requester, request.cwd, formatTime(request.created)];
    this.find(".origin").textContent = origin.filter(Boolean).join(" · ");
    this.find(".call").append(...drawCall(request));
    this.find(".context").append(drawFields(request.context));
    this.find(".context").hidden = !request.context.length;
    for (const [decision, action, rule, source] of request.findings) {
      this.find(".findings").append(row(decision, action, rule ? `rule ${rule} · ${source}` : source));
    }
    if (request.more) this.find(".findings").append(make("li", "dim", `and ${request.more} more`));
  }

  // Offers the scopes that both the call and this approver's authority have.
  showScopes() {
    const { scopes, scopesWithRule } = this.request;
    const offered = this.status.ownScopes.filter((scope) => [...scopes, ...scopesWithRule].includes(scope));
    const select = this.find("[name=scope]");
    if (String(offered) === String([...select.options].map((option) => option.value))) return;
    select.replaceChildren(...offered.map((scope) => new Option(SCOPES[scope], scope)));
    this.showTerms();
  }

  showTerms() {
    const { request } = this;
    const scope = this.find("[name=scope]").value || "once";
    for (const part of this.element.querySelectorAll(".grant-only")) part.hidden = scope === "once";
    this.find(".rule").hidden ||= !request.scopesWithRule.length;
    this.find("[name=expires] option").textContent = scope === "session" ? "with the session" : "never";
    const exact = request.rules.length ? "" : " Without a rule, it allows this exact call.";
    const noRule = request.rules.length ? "" : " No narrow rule fits this call, so write your own.";
    this.find(".coverage").textContent = {
      session: `For this agent's session only.${exact}`,
      project: `For every agent in ${request.project} and its worktrees.${noRule}`,
      always: `For every agent that uses this inbox, in every project.${noRule}`,
    }[scope];
  }

  terms() {
    const scope = this.find("[name=scope]").value || "once";
    if (scope === "once") return {};
    const rules = this.find("[name=rule]").value.split("\n").map((rule) => rule.trim()).filter(Boolean);
    const edited = rules.join("\n") !== this.request.rules.join("\n");
    return { scope, rule: edited ? rules : null, expires: this.find("[name=expires]").value || null };
  }

  async send(action, terms) {
    Object.assign(this, { busy: true, failure: null });
    this.refresh();
    let problem = "";
    try {
      const body = { ...terms, note: this.find("[name=note]").value };
      this.endedHere = !(await api(`/api/requests/${this.request.id}/${action}`, body)).pending;
    } catch (error) {
      // Without a reply, or with the store down, the answer may have been stored all the same.
      const result = error.status < 500 ? "did not count" : "may not have counted";
      [problem, this.failure] = [sentence(error.message), `Your “${action}” ${result}: ${error.message}.`];
    }
    this.busy = false;
    changePage(() => {
      if (this.endedAt) return this.afterEnd();
      showOrHide(this.find(".problem"), problem);
      this.refresh();
    });
  }

  setStatus(status) {
    this.status = status;
    this.deadline = status.remaining === null ? null : performance.now() + status.remaining * 1000;
    this.showScopes();
    const standing = [status.quorum && `it ${status.quorum}`, status.obstacle].map(sentence);
    showOrHide(this.find(".standing"), standing.filter(Boolean).join(" "));
    this.refresh();
  }

  // Marks the request as over. The card keeps its place and its size, so that nothing beneath it moves.
  end({ status, text }) {
    this.endedAt = performance.now();
    this.element.classList.add("ended");
    this.find(".terms").disabled = true;
    this.find(".outcome").classList.add(status);
    showOrHide(this.find(".outcome"), text);
    for (const button of this.element.querySelectorAll("button.answer")) enable(button, false);
    this.afterEnd();
  }

  afterEnd() {
    if (this.failure) showFailure(this.failure);
    this.failure = null;
    if (this.endedHere) this.remove();
  }

  refresh() {
    if (this.endedAt) return;
    const left = this.deadline === null ? null : (this.deadline - performance.now()) / 1000;
    const expired = left !== null && left <= 0;
    showOrHide(this.find(".time-left"), left === null ? "" : expired ? "Expired." : `Expires in ${formatDuration(left)}.`);
    const open = !(this.busy || this.endedHere || expired);
    enable(this.find("[name=approve]"), open && !this.status.obstacle);
    enable(this.find("[name=deny]"), open && this.status.mayDeny);
  }
}
