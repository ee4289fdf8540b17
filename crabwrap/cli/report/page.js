"use strict";
// Draws and searches the table of nodes. nodes.py says how its data is laid out.
// Users' text goes into the page only through append(), which never reads it as markup.
const SCREENFUL = 50;
const byId = (id) => document.getElementById(id);
const { texts, nodes: stored } = JSON.parse(byId("data").textContent);
const nodes = stored.map(([name, dag, state, causes, attempts, error, tags, story]) => (
  { name, dag, state, causes, attempts, error, tags, story, key: name.toLowerCase() }
));
const lowered = texts.map((text) => text.toLowerCase());
const thousands = (number) => number.toLocaleString("en");
const counted = (number, noun) => `${thousands(number)} ${noun}${number === 1 ? "" : "s"}`;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function attemptsOf(node) {
  const [shown, reason, ...steps] = node.story || [0, 0];
  const body = element("div", "");
  for (const [heading, ...facts] of steps) {
    const list = element("dl", "");
    for (let at = 0; at < facts.length; at += 2) {
      const label = texts[facts[at]];
      list.append(element("dt", "", label), element("dd", label, texts[facts[at + 1]]));
    }
    body.append(element("h3", "", texts[heading]), list);
  }
  if (reason) body.append(element("p", "", texts[reason]));
  if (shown < node.attempts) {
    const rest = counted(node.attempts - shown, "attempt");
    body.append(element("p", "note", `Left out: ${rest}. crabwrap history prints them all.`));
  } else if (!node.attempts) {
    body.append(element("p", "note", "No attempt is on record."));
  }
  return body;
}

function rowOf(node) {
  const state = texts[node.state];
  const summary = element(
    "summary", "columns-of-nodes",
    element("b", "", element("small", "", texts[node.dag]), element("span", "name", node.name)),
    element("span", `state ${state.split(",")[0]}`, state),
    element("span", "causes", texts[node.causes]),
    element("span", "tries", thousands(node.attempts)),
    element("span", "error", texts[node.error]),
  );
  const row = element("details", "node", summary);
  summary.addEventListener("click", () => row.append(attemptsOf(node)), { once: true });
  return row;
}

// What a node's row and attempts say, without their labels: every attempt has one for memory.
function textsOf(node) {
  const found = [node.dag, node.state, node.causes, node.error, ...node.tags];
  const [, reason = 0, ...steps] = node.story || [];
  found.push(reason);
  for (const step of steps) found.push(...step.filter((_, at) => at && at % 2 === 0));
  return found;
}

function matching(query) {
  if (!query) return nodes;
  // A cause or a state, typed alone, means just that: not every log that has the word.
  const isIt = (part) => part === query || part.replace(/ -?\d+$/, "") === query;
  const isWord = lowered.map((text) => text.length < 200 && text.split(", ").some(isIt));
  const isOfThatSort = (node) => isWord[node.causes] || isWord[node.state];
  let found = nodes;
  if (/^(exit|signal) -?\d+$/.test(query) || nodes.some(isOfThatSort)) {
    found = nodes.filter((node) => node.key === query || isOfThatSort(node));
  } else {
    for (const word of query.split(/\s+/)) {
      const has = lowered.map((text) => text.includes(word));
      found = found.filter((node) => node.key.includes(word) || textsOf(node).some((n) => has[n]));
    }
  }
  const rank = ({ key }) => key === query ? 0 : key.startsWith(query) ? 1 : key.includes(query) ? 2 : 3;
  return found.sort((one, other) => rank(one) - rank(other));
}

let found = nodes;

function drawMore() {
  const rows = byId("rows");
  const drawn = found.slice(rows.children.length, rows.children.length + SCREENFUL).map(rowOf);
  rows.append(...drawn);
  const rest = found.length - rows.children.length;
  byId("more").hidden = !rest;
  byId("more").textContent = `Show ${Math.min(rest, SCREENFUL)} more of the other ${thousands(rest)}`;
  return drawn;
}

function search() {
  found = matching(byId("search").value.trim().toLowerCase().replace(/\s+/g, " "));
  byId("found").value = `${thousands(found.length)} of ${counted(nodes.length, "node")}`;
  byId("rows").replaceChildren();
  drawMore();
}

byId("search").addEventListener("input", search);
byId("more").addEventListener("click", () => drawMore()[0].firstChild.focus());
byId("drawn").hidden = false;
search();
