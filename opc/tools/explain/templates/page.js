"use strict";
const all = (selector) => [...document.querySelectorAll(selector)];
const [search, found, canvas] = ["search", "found", "canvas"].map((id) => document.getElementById(id));
const picture = canvas.querySelector("svg");
const boxes = all("[data-node]");
let matches = [];

// The address says what is shown, so links and the browser's history work.
function follow() {
  const target = document.getElementById(location.hash.slice(1));
  const section = target?.closest("section") ?? document.getElementById("graph");
  for (const other of all("section")) other.hidden = other !== section;
  for (const link of all("nav a")) link.toggleAttribute("aria-current", link.hash === `#${section.id}`);
  if (section.id === "graph") select(target?.id.match(/^node-(\d+)$/)?.[1]);
  if (target?.matches("details")) {
    target.hidden = false;
    target.open = true;
    target.scrollIntoView();
  }
}

function select(number) {
  const panel = number === undefined ? "overview" : `node-${number}`;
  for (const other of all("aside > div")) other.hidden = other.id !== panel;
  for (const element of all(".selected")) element.classList.remove("selected");
  const box = boxes.find((each) => each.dataset.node === number);
  if (!box) return;
  for (const element of [box, ...all(`[data-from="${number}"], [data-to="${number}"]`)]) element.classList.add("selected");
  const [inner, outer] = [box, canvas].map((element) => element.getBoundingClientRect());
  if (inner.top < outer.top || inner.bottom > outer.bottom || inner.left < outer.left || inner.right > outer.right) reveal(box);
}

function reveal(box) {
  box.scrollIntoView({ block: "center", inline: "center" });
}

function filter() {
  const words = search.value.toLowerCase().split(/\s+/).filter(Boolean);
  const fits = (text) => words.every((word) => text.toLowerCase().includes(word));
  matches = words.length ? boxes.filter((box) => fits(box.querySelector("title").textContent)) : [];
  const matching = new Set(matches);
  for (const box of boxes) box.classList.toggle("match", matching.has(box));
  for (const row of all("[data-filtered]")) {
    row.hidden = !fits([...row.children].filter((part) => !part.matches("details")).map((part) => part.textContent).join(" "));
  }
  found.value = words.length ? `${matches.length} in the graph` : "";
}

search.addEventListener("input", filter);
search.addEventListener("keydown", (event) => {
  if (event.key !== "Enter" || !matches.length) return;
  const current = matches.findIndex((box) => box.classList.contains("selected"));
  location.hash = `node-${matches[(current + 1) % matches.length].dataset.node}`;
  setTimeout(() => search.focus());
});
picture.addEventListener("click", (event) => {
  const box = event.target.closest("[data-node]");
  location.hash = box ? `node-${box.dataset.node}` : "graph";
});
for (const button of all("[data-zoom]")) {
  button.addEventListener("click", () => {
    const factor = Number(button.dataset.zoom);
    const middle = [canvas.scrollLeft + canvas.clientWidth / 2, canvas.scrollTop + canvas.clientHeight / 2];
    for (const side of ["width", "height"]) picture.setAttribute(side, picture.getAttribute(side) * factor);
    canvas.scrollTo(middle[0] * factor - canvas.clientWidth / 2, middle[1] * factor - canvas.clientHeight / 2);
  });
}
addEventListener("hashchange", follow);
follow();
const height = (box) => box.transform.baseVal[0].matrix.f;
if (!location.hash.startsWith("#node-")) reveal(boxes.reduce((a, b) => (height(b) < height(a) ? b : a)));
