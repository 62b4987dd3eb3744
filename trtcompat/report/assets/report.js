// The report reads whole without this script, which adds filters, copy buttons, and opening what a link leads to.
const all = (selector, within = document) => [...within.querySelectorAll(selector)];

const filters = document.querySelector(".filters");
if (filters) {
  const MOST_OPENED = 200;
  const entries = all("#findings article").map((node) => ({
    node,
    text: `${node.closest(".group").querySelector("h3").textContent} ${node.textContent}`.toLowerCase(),
  }));
  const folds = all("#findings details").map((node) => ({ node, wasOpen: node.open, inside: all("article", node) }));
  const batches = all("#findings .batch").map((node) => ({ node, inside: all("article", node) }));
  filters.addEventListener("input", () => {
    const badges = new Set(all("input:checked", filters).map((box) => box.value));
    const tag = filters.querySelector("select").value;
    const words = filters.querySelector("[type=search]").value.toLowerCase().split(/\s+/);
    let shown = 0;
    for (const { node, text } of entries) {
      const wanted = badges.has(node.dataset.badge) && (!tag || node.dataset.tag === tag);
      node.hidden = !(wanted && words.every((word) => text.includes(word)));
      shown += !node.hidden;
    }
    const isNarrowed = shown < entries.length;
    for (const { node, wasOpen, inside } of folds) {
      const count = inside.filter((one) => !one.hidden).length;
      const isGroup = node.matches(".group");
      node.hidden = !count;
      node.open = isNarrowed ? isGroup || shown <= MOST_OPENED : wasOpen;
      if (!isGroup) node.firstElementChild.textContent = `${count} more`;
    }
    // A remedy stays while a batch that continues it does.
    let isContinued = false;
    for (const { node, inside } of [...batches].reverse()) {
      const isShown = inside.some((one) => !one.hidden);
      const continues = node.matches(".continues");
      node.hidden = !(isShown || (isContinued && !continues));
      isContinued = continues && (isContinued || isShown);
    }
    filters.querySelector("output").textContent = `${shown} of ${entries.length}`;
  });
  filters.hidden = false;
}

for (const button of navigator.clipboard ? all(".command button") : []) {
  button.hidden = false;
  button.addEventListener("click", async () => {
    await navigator.clipboard.writeText(button.previousElementSibling.textContent);
    button.textContent = "Copied";
    setTimeout(() => (button.textContent = "Copy"), 1500);
  });
}

for (const link of all("a[href^='#cause-']")) {
  link.addEventListener("click", () => (document.querySelector(link.hash).open = true));
}

let openedForPrint = [];
addEventListener("beforeprint", () => {
  openedForPrint = all("details.prints:not([open])");
  for (const fold of openedForPrint) fold.open = true;
});
addEventListener("afterprint", () => {
  for (const fold of openedForPrint) fold.open = false;
});
