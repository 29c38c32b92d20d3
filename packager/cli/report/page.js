const MAX_TILES = 150;
const MAX_ROWS = { coverage: 50, artifacts: 300, recorded: 300 };
const COLUMNS = [
  ["variant", "Variant", String],
  ["target", "Target", String],
  ["packed", "Packed", sizeText],
  ["size", "Unpacked", sizeText],
  ["registers", "Registers", String],
  ["spill_bytes", "Spilled", sizeText],
  ["shared_memory", "Shared memory", sizeText],
];

const byId = (id) => document.getElementById(id);
const summary = JSON.parse(byId("summary").textContent);
const recorded = summary.parts
  .flatMap(({ jit, gpu, kernels }) => kernels.map((row) => ({ ...row, target: `${jit} ${gpu}`.trim() })))
  .sort((a, b) => b.packed - a.packed);
const order = { key: "packed", sign: -1 };

function sizeText(bytes) {
  const power = Math.min(Math.floor(Math.log2(Math.max(bytes, 1)) / 10), 3);
  return power ? `${(bytes / 1024 ** power).toFixed(1)} ${"KMG"[power - 1]}iB` : `${bytes} B`;
}

function add(parent, tag, textContent = "", className = "") {
  return parent.appendChild(Object.assign(document.createElement(tag), { textContent, className }));
}

function place(element, { x, y, w, h }) {
  element.style.cssText = `left: ${x}px; top: ${y}px; width: ${w}px; height: ${h}px`;
}

// Each target's kernels, with the smallest gathered into one tile.
function targetGroups() {
  const groups = new Map();
  const rows = [...summary.kernels, ...recorded].filter((row) => row.packed > 0);
  for (const { kernel, target, packed } of rows) {
    if (!groups.has(target)) groups.set(target, { target, packed: 0, kernels: [] });
    const group = groups.get(target);
    group.packed += packed;
    group.kernels.push({ label: kernel, query: `${kernel} ${target}`, packed });
  }
  for (const { target, kernels } of groups.values()) {
    const rest = kernels.splice(MAX_TILES);
    const packed = rest.reduce((sum, kernel) => sum + kernel.packed, 0);
    if (rest.length) kernels.push({ label: `${rest.length} smaller`, query: target, packed });
    kernels.sort((a, b) => b.packed - a.packed);
  }
  return [...groups.values()].sort((a, b) => b.packed - a.packed);
}

function drawTreemap() {
  const map = byId("treemap");
  map.replaceChildren();
  byId("legend").replaceChildren();
  const whole = { x: 0, y: 0, w: map.clientWidth, h: map.clientHeight };
  squarify(targetGroups(), whole).forEach(({ item: group, x, y, w, h }, index) => {
    const colour = `hsl(${210 + 67 * index} 60% 78%)`;
    add(byId("legend"), "span", `${group.target}: ${sizeText(group.packed)}`).style.background = colour;
    for (const box of squarify(group.kernels, { x, y, w, h })) {
      const { label, query, packed } = box.item;
      const tile = add(map, "button", box.w > 40 && box.h > 18 ? `${label}\n${sizeText(packed)}` : "");
      place(tile, box);
      tile.style.background = colour;
      tile.title = `${label} ${group.target}: ${sizeText(packed)}`;
      tile.onclick = () => {
        byId("search").value = query;
        drawTables();
        byId("search").scrollIntoView();
      };
    }
  });
}

// Empties the table and returns the rows that it has room for.
function startTable(id, rows, total) {
  const shown = rows.slice(0, MAX_ROWS[id]);
  const hint = shown.length < rows.length ? " Search to see others." : "";
  byId(id).replaceChildren();
  byId(`${id}-count`).textContent = `Showing ${shown.length} of ${total}.${hint}`;
  return shown;
}

function drawCoverage(matching) {
  const found = new Set(matching.map((artifact) => artifact.kernel));
  const rows = summary.coverage.filter((row) => found.has(row.kernel));
  const shown = startTable("coverage", rows, summary.coverage.length);
  const head = add(byId("coverage"), "tr");
  add(head, "th", "Kernel");
  for (const gpu of summary.gpus) add(head, "th", `${gpu.capability}\n${gpu.example}`);
  for (const { kernel, cubin, ptx } of shown) {
    const row = add(byId("coverage"), "tr");
    add(row, "td", kernel);
    cubin.forEach((count, i) => {
      const text = [count, ptx[i] && `${ptx[i]} PTX`].filter(Boolean).join(" + ");
      add(row, "td", text || "none", count ? "cubin" : ptx[i] ? "ptx" : "note");
    });
  }
}

function drawArtifacts(matching) {
  const { key, sign } = order;
  matching.sort((a, b) => sign * ((a[key] > b[key]) - (a[key] < b[key])));
  const shown = startTable("artifacts", matching, summary.artifacts.length);
  const head = add(byId("artifacts"), "tr");
  for (const [name, title] of COLUMNS) {
    const cell = add(head, "th");
    if (name === key) cell.setAttribute("aria-sort", sign > 0 ? "ascending" : "descending");
    add(cell, "button", title).onclick = () => {
      const firstSign = typeof summary.artifacts[0]?.[name] === "string" ? 1 : -1;
      Object.assign(order, { key: name, sign: name === key ? -sign : firstSign });
      drawTables();
    };
  }
  for (const artifact of shown) {
    const row = add(byId("artifacts"), "tr");
    for (const [name, , format] of COLUMNS) {
      const spilled = name === "spill_bytes" && artifact[name] > 0;
      add(row, "td", format(artifact[name]), spilled ? "spill" : "");
    }
  }
}

function fillTable(id, heads, rows) {
  for (const [tag, cells] of [["th", heads], ...rows.map((row) => ["td", row])]) {
    const line = add(byId(id), "tr");
    for (const cell of cells) add(line, tag, cell);
  }
}

function drawRecorded(matching) {
  const cells = ({ kernel, target, kind, entries, packed, size }) =>
    [kernel, target, kind, entries, sizeText(packed), sizeText(size)];
  const heads = ["Name", "JIT", "Kind", "Entries", "Packed", "Unpacked"];
  fillTable("recorded", heads, startTable("recorded", matching, recorded.length).map(cells));
}

function drawTables() {
  const words = byId("search").value.toLowerCase().split(/\s+/);
  const matches = (text) => words.every((word) => text.toLowerCase().includes(word));
  const matching = summary.artifacts.filter(({ variant, target }) => matches(`${variant} ${target}`));
  drawRecorded(recorded.filter(({ kernel, target, kind }) => matches(`${kernel} ${target} ${kind}`)));
  drawCoverage(matching);
  drawArtifacts(matching);
}

document.title = document.querySelector("h1").textContent = `${summary.name} ${summary.version}`;
const spilling = summary.artifacts.filter((artifact) => artifact.spill_bytes > 0).length;
const counted = ({ length }, noun) => `${length} ${noun}${length === 1 ? "" : "s"}`;
const sizes = `${sizeText(summary.unpacked)} packed into ${sizeText(summary.size)}`;
byId("recording").hidden = !summary.parts.length;
byId("built").hidden = summary.parts.length && !summary.artifacts.length;
byId("totals").textContent = byId("built").hidden
  ? `A recording of ${counted(summary.parts, "part")}, ${sizes}.`
  : `${counted(summary.artifacts, "artifact")}, ${sizes}. ${spilling} known to spill registers.`;
if (byId("built").hidden) byId("treemap-title").textContent = "Size by JIT and kernel";
fillTable(
  "parts",
  ["JIT", "Made with", "Entries", "Packed", "Unpacked"],
  summary.parts.map((part) => [part.jit, part.made_with, part.entries, sizeText(part.packed), sizeText(part.size)]),
);
byId("search").oninput = drawTables;
window.onresize = drawTreemap;
drawTables();
drawTreemap();
