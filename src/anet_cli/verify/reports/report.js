// Filters and pages the tables that listing.py wrote. All markup was made, and escaped, there.

async function unpack(block) {
  const text = atob(block.textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return new Response(new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"))).json();
}

function activate(listing) {
  const one = (selector) => listing.querySelector(selector);
  const [table, search, select] = [one("table"), one("input"), one("select")];
  const [previous, next, position] = [one(".previous"), one(".next"), one(".pager span")];
  const size = Number(listing.dataset.page);
  const total = Number(one(".pager").dataset.total);
  const firstPage = Array.from(table.tBodies, (row) => row.outerHTML);
  const laterPages = listing.querySelectorAll("script.rows");
  const everything = Array.from({ length: total }, (_, row) => row);
  let keys,
    matches = everything,
    start = 0,
    latest = 0;

  async function find() {
    const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
    const status = select?.value ?? "";
    if (!words.length && !status) return everything;
    keys ??= Promise.all(Array.from(listing.querySelectorAll("script.keys"), unpack)).then((all) =>
      all.flat(),
    );
    const found = await keys;
    return everything.filter(
      (row) => found[row].startsWith(status) && words.every((word) => found[row].includes(word)),
    );
  }

  async function markup(rows) {
    let html = "",
      number = 0,
      page = firstPage;
    for (const row of rows) {
      if (number !== Math.floor(row / size)) {
        number = Math.floor(row / size);
        page = await unpack(laterPages[number - 1]);
      }
      html += page[row % size];
    }
    return html;
  }

  async function show(chosen, from) {
    const turn = ++latest;
    listing.ariaBusy = "true";
    const rows = await chosen;
    if (turn !== latest) return;
    [matches, start] = [rows, from];
    describe();
    const html = await markup(rows.slice(from, from + size));
    if (turn !== latest) return;
    table.replaceChildren(table.tHead);
    table.insertAdjacentHTML("beforeend", html);
    listing.ariaBusy = "false";
  }

  function describe() {
    const count = (number) => number.toLocaleString("en");
    const end = Math.min(start + size, matches.length);
    const among = matches === everything ? "" : ` that match, among ${count(total)}`;
    position.textContent = end
      ? `${count(start + 1)}–${count(end)} of ${count(matches.length)}${among}`
      : total
        ? "Nothing matches the filter."
        : "None.";
    previous.hidden = next.hidden = matches.length <= size;
    previous.disabled = start === 0;
    next.disabled = end === matches.length;
  }

  function turnPage(step) {
    show(matches, start + step * size);
    listing.scrollIntoView();
  }

  one(".tools").hidden = total < 2;
  one(".tools").addEventListener("input", () => show(find(), 0));
  previous.addEventListener("click", () => turnPage(-1));
  next.addEventListener("click", () => turnPage(1));
  one(".unfold")?.addEventListener("click", () => {
    const open = Boolean(table.querySelector("details:not([open])"));
    for (const details of table.querySelectorAll("details")) details.open = open;
  });
  table.addEventListener("click", ({ target }) => {
    const details = target.closest("tr")?.querySelector("details");
    if (details && !details.contains(target) && getSelection().isCollapsed) details.open = !details.open;
  });
  describe();
}

document.querySelectorAll(".listing").forEach(activate);
document.body.classList.add("scripted");

// A reason, a bar of the chart or a provider leads to its items.
document.addEventListener("click", ({ target }) => {
  const words = target.closest("[data-find]")?.dataset.find;
  if (!words) return;
  const search = document.querySelector("#items input");
  search.value = words;
  document.querySelector("#items select").value = "";
  search.dispatchEvent(new Event("input", { bubbles: true }));
  document.querySelector("#items").scrollIntoView();
});
