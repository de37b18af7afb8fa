// Figures that enlarge, wide things that say so, and downloads from a page opened as a file.
const PAPER_WIDTH = 640; // CSS pixels between the margins of A4
const LABEL_SHARE = 0.55; // the most of a table's window that its row labels may cover
const LEAST_GROWTH = 1.3;

// Show a picture, or its whole slider, at full size with the point (x, y), from 0 to 1, in view.
function enlarge(picture, x = 0, y = 0) {
  const copy = (picture.closest(".usutils-slider") ?? picture).cloneNode(true);
  const dialog = Object.assign(document.createElement("dialog"), { className: "enlarged" });
  const close = Object.assign(document.createElement("button"), { textContent: "Close" });
  dialog.ariaLabel = "Enlarged figure";
  dialog.append(close, copy);
  const width = Math.max(picture.naturalWidth, LEAST_GROWTH * picture.width);
  const height = (width * picture.naturalHeight) / picture.naturalWidth;
  for (const frame of dialog.querySelectorAll("img")) {
    frame.removeAttribute("tabindex");
    Object.assign(frame.style, { width: `${width}px`, aspectRatio: `auto ${width / height}` });
  }
  dialog.onclick = (event) => event.target.closest("p") || dialog.close();
  dialog.onclose = () => dialog.remove();
  // Or the theme would turn the page on an arrow key.
  dialog.onkeydown = (event) => event.stopPropagation();
  document.body.append(dialog);
  dialog.showModal();
  dialog.scrollTo(x * width - innerWidth / 2, y * height - innerHeight / 2);
}

function offerToEnlarge(picture) {
  (picture.closest(".usutils-slider") ?? picture.parentElement).classList.add("enlarges");
  picture.tabIndex = 0;
  picture.onkeydown = (event) => event.key === "Enter" && (event.preventDefault(), enlarge(picture));
  picture.onclick = (event) => {
    event.preventDefault();
    enlarge(picture, event.offsetX / picture.width, event.offsetY / picture.height);
  };
}

// Hold a table's row labels in view: a data frame's index, or else the first column.
function holdLabels(table, box) {
  for (const cell of table.querySelectorAll(".row-label")) cell.classList.remove("row-label");
  const first = table.tBodies[0]?.rows[0];
  if (!first || !box.classList.contains("scrolls")) return;
  const index = first.querySelectorAll("th").length;
  const numbered = [...table.tBodies[0].rows].every((row) => /^\d+$/.test(row.cells[0].textContent));
  const wordy = first.cells[index] && isNaN(parseFloat(first.cells[index].textContent));
  const last = first.cells[index === 1 && numbered && wordy ? 1 : Math.max(index - 1, 0)];
  const start = table.getBoundingClientRect().left;
  const edge = last.getBoundingClientRect().right - start;
  const excess = Math.max(0, edge - LABEL_SHARE * box.clientWidth);
  const places = [...table.querySelectorAll("th, td")].map((c) => [c, c.getBoundingClientRect()]);
  for (const [cell, place] of places.filter(([, place]) => place.right - start < edge + 1)) {
    cell.style.left = `${place.left - start - excess}px`;
    cell.classList.add("row-label");
  }
}

function watchWidth(box) {
  const table = box.querySelector("table");
  const equation = box.matches("div.math > mjx-container");
  const hint = Object.assign(document.createElement("div"), { className: "scroll-hint" });
  hint.textContent = `Scroll sideways for the whole ${table ? "table" : "equation"} →`;
  hint.hidden = true;
  if (table || equation) (equation ? box.parentElement : box).before(hint);
  // An accent may overhang an inline formula, which is too wide only if it overhangs its line.
  const room = box.matches("span.math") ? box.closest("p, li, td, th, dd, div") : box;
  const hiddenWidth = () => box.scrollWidth - room.clientWidth;
  const fade = () => box.classList.toggle("more-right", hiddenWidth() - box.scrollLeft > 2);
  box.addEventListener("scroll", fade, { passive: true });
  const observer = new ResizeObserver(() => {
    if (matchMedia("print").matches) return;
    const scrolls = box.classList.toggle("scrolls", hiddenWidth() > 2);
    hint.hidden = !scrolls;
    if (scrolls) box.tabIndex = 0;
    if (table) holdLabels(table, box);
    const needs = equation ? box.firstElementChild.getBoundingClientRect().width : box.scrollWidth;
    const fit = scrolls || equation ? Math.min(1, PAPER_WIDTH / needs) : 1;
    box.style.setProperty("--to-fit-paper", fit);
    fade();
  });
  observer.observe(box);
}

// Called by the script that tools/sphinx_course.py writes beside each page's source.
function saveFile(name, text) {
  const href = URL.createObjectURL(new Blob([text], { type: "application/octet-stream" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
}

function offerDownload(link) {
  link.download = "";
  link.removeAttribute("target");
  if (location.protocol !== "file:") return;
  link.onclick = (event) => {
    event.preventDefault(); // browsers show a file: address instead of saving it
    document.head.append(Object.assign(document.createElement("script"), { src: `${link.href}.js` }));
  };
}

addEventListener("DOMContentLoaded", () => {
  document.querySelectorAll("a.btn-download-source-button").forEach(offerDownload);
  document.querySelectorAll(".bd-article img:not(a:not(.image-reference) img)").forEach(offerToEnlarge);
});

addEventListener("load", async () => {
  const watch = (boxes) => document.querySelectorAll(`.bd-article :is(${boxes})`).forEach(watchWidth);
  watch(".text_html:has(table), .pst-scrollable-table-container, .highlight pre");
  await window.MathJax?.startup?.promise;
  watch("div.math > mjx-container, span.math");
  document.documentElement.classList.add("widths-watched");
});
