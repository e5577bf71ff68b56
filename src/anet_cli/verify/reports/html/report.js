// The list of items: survey.py wrote its index, and batch.py its blocks. Their strings only become text.
"use strict";

const PAGE = 50;
const SHAPE_FILTERS = ["status", "reason", "kind", "voucher"];
const ORDER = { refused: 0, unchecked: 1, verified: 2, repeat: 2 };
const ADDRESS = "#items?";

// At once, so that long tables are folded before the browser lays them out.
document.documentElement.classList.add("scripted");

const $ = (selector) => document.querySelector(selector);
const count = (number) => number.toLocaleString("en");
const folded = (text) => text.normalize("NFKC").toLowerCase();

/** `h("a.big", {href}, "text", child)`. The attributes are optional, and false children are left out. */
function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) element.setAttribute(name, value);
  }
  for (const child of children.flat(Infinity)) if (child) element.append(child);
  return element;
}

function unpack(block) {
  const text = atob(block.textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

/** The items, each known by its number. A block is unpacked only to show or to search its items. */
class Items {
  constructor({ shapes, parties, columns, blockLengths }) {
    Object.assign(this, { shapes, parties, columns });
    this.elements = document.querySelectorAll(".packed-items");
    this.blockOf = blockLengths.flatMap((length, block) => Array(length).fill(block));
    let start = 0;
    this.starts = blockLengths.map((length) => (start += length) - length);
    const rank = (number) => ORDER[this.shape(number).status];
    this.worstFirst = Array.from(columns.shape.keys()).sort((a, b) => rank(a) - rank(b));
  }

  shape(number) {
    return this.shapes[this.columns.shape[number]];
  }

  providers() {
    return Array.from(new Set(this.columns.provider), (number) => this.parties[number]).filter(Boolean);
  }

  async block(block) {
    return (await unpack(this.elements[block])).map((members, offset) => {
      const number = this.starts[block] + offset;
      const [source, place, title, notes, date, partner, groups, conversation, result, technical] = members;
      const [shape, party] = [this.shape(number), this.parties[this.columns.party[number]]];
      const line = { source, place, title, notes, date, partner };
      return { shape, party, ...line, groups, conversation, result, technical };
    });
  }

  async read(numbers) {
    const wanted = new Set(numbers.map((number) => this.blockOf[number]));
    const blocks = new Map(await Promise.all(Array.from(wanted, async (n) => [n, await this.block(n)])));
    return numbers.map((number) => {
      const block = this.blockOf[number];
      return blocks.get(block)[number - this.starts[block]];
    });
  }

  /** What a search needs of every item. It is read once, when the first search starts. */
  searchable() {
    const read = async () => {
      const all = [];
      for (const block of this.starts.keys()) {
        for (const item of await this.block(block)) {
          all.push({ text: textOf(item), source: item.source, partner: item.partner?.[0] });
        }
      }
      return all;
    };
    return (this.everything ??= read());
  }

  /** Each filter but the text goes by one field, exactly. */
  async matching(filters) {
    let numbers = this.worstFirst;
    for (const name of SHAPE_FILTERS.filter((name) => filters.has(name))) {
      const fits = this.shapes.map((shape) => shape[name] === filters.get(name));
      numbers = numbers.filter((number) => fits[this.columns.shape[number]]);
    }
    if (filters.has("provider")) {
      const wanted = this.parties.findIndex((party) => party?.id === filters.get("provider"));
      numbers = numbers.filter((number) => this.columns.provider[number] === wanted);
    }
    if (filters.has("period")) {
      const period = filters.get("period");
      const fits = (minute) => minute !== null && new Date(minute * 60_000).toISOString().startsWith(period);
      numbers = numbers.filter((number) => fits(this.columns.minute[number]));
    }
    if (filters.has("item")) {
      const [all, source] = [await this.searchable(), filters.get("item")];
      const itself = numbers.filter((number) => all[number].source === source);
      const referring = numbers.filter((n) => all[n].partner === source && all[n].source !== source);
      numbers = itself.concat(referring);
    }
    const words = folded(filters.get("text") ?? "").split(/\s+/).filter(Boolean);
    if (words.length) {
      // Text that was copied from an item finds that item, and not all that have its words somewhere.
      const [all, phrase] = [await this.searchable(), words.join(" ")];
      const hasPhrase = ({ text }) => text.includes(phrase);
      const hasWords = ({ text }) => words.every((word) => text.includes(word));
      const fits = all.some(hasPhrase) ? hasPhrase : hasWords;
      numbers = numbers.filter((number) => fits(all[number]));
    }
    return numbers;
  }
}

/** All that an item's row and details show, but for the labels and checks, which most items share. */
function textOf(item) {
  const { shape, party } = item;
  const pieces = [item.title, shape.problem, item.place, ...item.notes, item.partner?.[1], shape.statusName];
  pieces.push(party?.short, party && identity(party), item.date, shape.kindName, technicalLine(item));
  pieces.push(item.result?.[1]);
  if ((party && !shape.isPartyProved) || (item.date && !shape.isDateProved)) pieces.push("unproved");
  for (const [, facts] of item.groups) for (const [, value] of facts) pieces.push(value);
  for (const [, body, files] of item.conversation ?? []) pieces.push(body, files.join(" "));
  return folded(pieces.filter(Boolean).join(" ")).replace(/\s\s+|[\n\t]/g, " ");
}

const address = (filters) => ADDRESS + new URLSearchParams(filters);
const identity = (party) => (party.name ? `${party.name} (${party.id})` : party.id);
const technicalLine = ({ source, technical }) => (technical ? `${source}: ${technical}` : source);
const unproved = () => [" ", h("span.unproved", "unproved")];
const factList = (facts) => h("dl", facts.map(([label, value]) => [h("dt", label), h("dd", value)]));

function row(item) {
  const { shape, party, partner } = item;
  const toggle = h("button.title", { type: "button", "aria-expanded": false }, h("bdi", item.title));
  const summary = h(
    "tr",
    h(
      "td",
      toggle,
      shape.problem && h("small.problem", shape.problem),
      [item.place, ...item.notes].map((note) => h("small", h("bdi", note))),
      partner && h("small", h("a", { href: address({ item: partner[0] }) }, h("bdi", partner[1]))),
    ),
    h("td", { "data-label": "Status" }, h("span.badge", shape.statusName)),
    h(
      "td",
      { "data-label": "Whose" },
      party && [h("bdi", { title: party.id }, party.short), !shape.isPartyProved && unproved()],
    ),
    h("td", { "data-label": "Dated (UTC)" }, item.date, item.date && !shape.isDateProved && unproved()),
  );
  const element = h(`tbody.${shape.status}`, summary);
  element.isOpen = () => element.rows.length > 1;
  element.setOpen = (open) => {
    if (open === element.isOpen()) return;
    toggle.setAttribute("aria-expanded", open);
    if (open) element.append(h("tr.more", h("td", { colspan: 4 }, details(item))));
    else element.deleteRow(1);
  };
  summary.addEventListener("click", ({ target }) => {
    const isSelecting = !toggle.contains(target) && !getSelection().isCollapsed;
    if (!target.closest("a") && !isSelecting) element.setOpen(!element.isOpen());
  });
  return element;
}

function details(item) {
  const { shape, party, groups, conversation, result } = item;
  const checks = (heading, style, lines) =>
    lines.length > 0 && h("div", h("h4", heading), h(`ul.${style}`, lines.map((line) => h("li", line))));
  const turn = ([sender, body, files]) =>
    h(`li.${sender}`, h("b", sender), h("p", { dir: "auto" }, body), files.map((file) => h("small", file)));
  return [
    shape.meaning && h("p.why", shape.meaning),
    conversation && h("h4", "Signed transcript, as the provider tells it"),
    conversation && h("ol.talk", conversation.map(turn)),
    result && [h("h4", result[0]), h("pre", result[1])],
    h(
      "div.columns",
      checks("Checked", "held", shape.checked),
      checks("Not checked, so not known", "open", shape.notChecked),
    ),
    party && h("h4", shape.isPartyProved ? "Whose it is" : "Whose it claims to be, unproved"),
    party && h("p", identity(party)),
    groups.map(([heading, facts]) => [h("h4", heading), factList(facts)]),
    h("h4", "For a technician"),
    h("p.technical", technicalLine(item)),
  ];
}

/** The filters live in the browser's history and nowhere else, so the controls and the list always agree. */
function activate(items) {
  const [list, form, table, status] = [$("#list"), $("#list form"), $("#list table"), $("#list [role=status]")];
  let filters = new URLSearchParams();
  let latest = 0;
  let isTyping = false;

  async function show() {
    const turn = ++latest;
    list.setAttribute("aria-busy", true);
    status.textContent = "Searching…";
    for (const control of form.elements) {
      const value = filters.get(control.name) ?? "";
      if (control.value !== value) control.value = value;
    }
    const numbers = await items.matching(filters);
    const pages = Math.max(Math.ceil(numbers.length / PAGE), 1);
    const page = Math.min(Math.max(parseInt(filters.get("page")) || 1, 1), pages);
    const start = (page - 1) * PAGE;
    const shown = await items.read(numbers.slice(start, start + PAGE));
    if (turn !== latest) return;
    table.replaceChildren(table.tHead, ...shown.map(row));
    if (filters.has("item") || numbers.length === 1) table.tBodies[0]?.setOpen(true);
    status.textContent = position(start, shown, numbers.length);
    $("#clear").hidden = !isFiltered();
    $("#unfold").hidden = shown.length < 2;
    $("#unfold").textContent = "Unfold all";
    $(".turns").hidden = pages === 1;
    $("#previous").disabled = page === 1;
    $("#next").disabled = page === pages;
    $("#previous").onclick = () => visit(changed("page", page - 1));
    $("#next").onclick = () => visit(changed("page", page + 1));
    list.setAttribute("aria-busy", false);
  }

  const isFiltered = () => Array.from(filters.keys()).some((name) => name !== "page");

  function position(start, shown, matches) {
    if (!matches) return isFiltered() ? "Nothing matches these filters." : "There are no items.";
    const range = `${count(start + 1)}–${count(start + shown.length)} of ${count(matches)}`;
    if (filters.has("item")) return `${range}: one item, and those that refer to it`;
    if (isFiltered()) return `${range} that match`;
    // The verdict's total leaves them out.
    const repeats = items.worstFirst.filter((number) => items.shape(number).status === "repeat").length;
    return repeats ? `${range}, with ${count(repeats)} repeated` : range;
  }

  function changed(name, value) {
    const next = new URLSearchParams(filters);
    next.delete("page");
    if (name !== "page") next.delete("item");
    if (value) next.set(name, value);
    else next.delete(name);
    return next;
  }

  /** One run of typing is one step back. */
  function go(next, typing = false) {
    filters = next;
    history[typing && isTyping ? "replaceState" : "pushState"](String(next), "", address(next));
    isTyping = typing;
    return show();
  }

  function visit(next) {
    go(next);
    $("#items").scrollIntoView();
    $("#items h2").focus({ preventScroll: true });
  }

  /** A link to another section keeps the filters, and its step in the history remembers them. */
  function restore() {
    const inAddress = location.hash.startsWith(ADDRESS) ? location.hash.slice(ADDRESS.length) : null;
    filters = new URLSearchParams(inAddress ?? history.state ?? filters);
    history.replaceState(String(filters), "");
    isTyping = false;
    return show();
  }

  const label = (party) => (party.name ? `${party.name} (${party.short})` : party.short);
  const providers = items.providers().map((party) => ({ ...party, label: label(party) }));
  providers.sort((a, b) => !a.name - !b.name || (a.label < b.label ? -1 : 1));
  const options = new DocumentFragment();
  for (const party of providers) options.append(new Option(party.label, party.id));
  form.elements.provider.append(options);

  form.addEventListener("input", ({ target: { name, value } }) => go(changed(name, value), name === "text"));
  form.addEventListener("submit", (event) => event.preventDefault());
  $("#clear").addEventListener("click", () => visit(new URLSearchParams()));
  $("#unfold").addEventListener("click", ({ target }) => {
    const open = target.textContent === "Unfold all";
    for (const element of table.tBodies) element.setOpen(open);
    target.textContent = open ? "Fold all" : "Unfold all";
  });
  document.addEventListener("click", (event) => {
    const href = event.target.closest("a")?.getAttribute("href");
    if (!href?.startsWith(ADDRESS) || event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    visit(new URLSearchParams(href.slice(ADDRESS.length)));
  });
  addEventListener("popstate", restore);
  restore().then(() => location.hash.startsWith(ADDRESS) && $("#items").scrollIntoView());
}

/** The failures past a table's limit. sections.py wrote and escaped this markup, as it did the page. */
function addOverflow() {
  for (const overflow of document.querySelectorAll("noscript")) overflow.outerHTML = overflow.textContent;
}

addEventListener("beforeprint", addOverflow);
addEventListener("DOMContentLoaded", async () => {
  for (const section of document.querySelectorAll("main > section")) {
    $("nav").append(h("a", { href: `#${section.id}` }, section.querySelector("h2").textContent));
  }
  for (const button of document.querySelectorAll(".show-rest button")) {
    button.addEventListener("click", () => {
      button.parentElement.previousElementSibling.querySelector(".rest").classList.remove("rest");
      button.parentElement.remove();
    });
  }
  try {
    activate(new Items(await unpack($(".packed-index"))));
  } catch (error) {
    // An old browser, or a file that was cut short: show all that the plain page holds.
    document.documentElement.classList.remove("scripted");
    addOverflow();
    throw error;
  }
});
