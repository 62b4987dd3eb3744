for (const section of document.querySelectorAll(".filterable")) {
  const entries = [...section.querySelectorAll("article")].map((node) => [node, node.textContent.toLowerCase()]);
  const filters = section.querySelector(".filters");
  const apply = () => {
    const badges = new Set([...filters.querySelectorAll("input:checked")].map((box) => box.value));
    const tag = filters.querySelector("select").value;
    const words = filters.querySelector("[type=search]").value.toLowerCase().split(/\s+/);
    let shown = 0;
    for (const [node, text] of entries) {
      const wanted = badges.has(node.dataset.badge) && (!tag || node.dataset.tag === tag);
      node.hidden = !(wanted && words.every((word) => text.includes(word)));
      shown += !node.hidden;
    }
    filters.querySelector("output").textContent = `${shown} of ${entries.length}`;
  };
  filters.addEventListener("input", apply);
  apply();
}
