// Shows HTML that Python has escaped, and reports clicks in it.

export default function ({ data, parentElement, setTriggerValue }) {
  const root = parentElement.querySelector(".panel");
  if (root.shown !== data.html) {
    root.innerHTML = root.shown = data.html;
    root.querySelectorAll("video[data-source]").forEach(play);
  }
  root.onclick = (event) => {
    const target = event.target.closest("[data-action]");
    // The second click of a double click could land on a card that has just moved there.
    if (!target || event.detail > 1) return;
    if (target.dataset.action === "play") {
      const caption = target.closest(".card")?.querySelector(".sighting").cloneNode(true);
      return openClip(data.clipPath.replace("{sighting_id}", target.dataset.id), caption ?? target.title);
    }
    const box = target.getBoundingClientRect();
    setTriggerValue("click", {
      action: target.dataset.action,
      id: Number(target.dataset.id ?? 0),
      x: (event.clientX - box.left) / box.width,
      y: (event.clientY - box.top) / box.height,
    });
  };
}
