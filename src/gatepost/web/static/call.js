// Draws a call: its command, its other fields and its diff.

import { changePage, make } from "/dom.js";

const FOLD_AFTER_LINES = 40;
const LONG_VALUE = 60;
const DIFF_KINDS = { "+": "added", "-": "removed", "@": "place", "\\": "place" };

const textOf = (pieces) => pieces.map(([words]) => words).join("");

export function drawCall({ command, fields, diff }) {
  const parts = [command && appendPieces(make("pre", "command"), command), drawFields(fields), diff && drawDiff(diff)];
  return parts.filter(Boolean);
}

// A name and a value on each row. A long value has the whole width, beneath its name.
export function drawFields(fields) {
  const list = make("dl");
  for (const [name, value] of fields) {
    const text = textOf(value);
    const size = text.length > LONG_VALUE || text.includes("\n") ? "long" : "";
    list.append(make("div", size, make("dt", "", name), appendPieces(make("dd"), value)));
  }
  return fields.length ? list : "";
}

// Appends the runs of text that `pieces` in call_view.py makes.
function appendPieces(element, pieces) {
  for (const [words, marked, escaped] of pieces) {
    const holder = marked ? element.appendChild(make("mark")) : element;
    if (escaped) holder.append(make("span", "escape", words));
    // In a command, a new line is a new command, and must not look like one that only wraps.
    else if (element.className !== "command") holder.append(words);
    else for (const line of words.split(/(\n)/)) holder.append(line === "\n" ? make("span", "break", line) : line);
  }
  return element;
}

function drawDiff([, name = [], ...rest]) {
  const lines = numbered(rest);
  const shown = lines.length > FOLD_AFTER_LINES * 1.5 ? FOLD_AFTER_LINES : lines.length;
  const body = make("pre", "", ...lines.slice(0, shown).map(drawLine));
  body.style.setProperty("--digits", String(lines.reduce((most, line) => Math.max(most, line.number), 0)).length);
  const title = make("p", "", make("code", "", textOf(name).replace("+++ b/", "")), make("span", "dim", tally(lines)));
  const diff = make("div", "diff", title, body);
  if (shown < lines.length) {
    const folded = lines.slice(shown);
    const button = diff.appendChild(make("button", "", `Show the other ${folded.length} lines (${tally(folded)})`));
    button.onclick = () => changePage(() => {
      for (const line of folded) body.append(drawLine(line));
      button.remove();
    });
  }
  return diff;
}

// Gives each line its kind and its number: in the old file if it is removed, and otherwise in the new one.
function numbered(lines) {
  let [before, after] = [0, 0];
  return lines.map((pieces) => {
    const text = textOf(pieces);
    const kind = DIFF_KINDS[text[0]] ?? "";
    const start = text.match(/^@@ -(\d+)\S* \+(\d+)/);
    if (start) [before, after] = [Number(start[1]), Number(start[2])];
    const number = kind === "place" ? 0 : kind === "removed" ? before++ : after++;
    if (!kind) before++;
    return { pieces, kind, number, indent: text.slice(1).match(/^ */)[0].length };
  });
}

function drawLine({ pieces, kind, number, indent }) {
  const text = appendPieces(make("span"), pieces);
  text.style.setProperty("--indent", indent); // A line that wraps goes on beneath its own first word.
  const line = make("div", kind, text);
  line.dataset.number = number || "";
  return line;
}

function tally(lines) {
  const count = (kind) => lines.filter((line) => line.kind === kind).length;
  return `${count("added")} added, ${count("removed")} removed`;
}
