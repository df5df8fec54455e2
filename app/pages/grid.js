// Shows the live cameras, and reports a click on a person.

const POLL_MS = 160, STALE_SECONDS = 4;

export default function ({ data, parentElement, setTriggerValue }) {
  const grid = parentElement.querySelector(".grid");
  // People move, so the press counts and not the release. A key press has no pointer.
  grid.onpointerdown = grid.onclick = (event) => {
    const id = event.target.closest(".box")?.dataset.sighting;
    if (id && (event.type === "pointerdown" || !event.detail)) {
      setTriggerValue("click", { action: "pick", id: Number(id), x: 0, y: 0 });
    }
  };
  if (!grid.isPolling) poll(Object.assign(grid, { isPolling: true }), data.livePath);
}

async function poll(grid, path) {
  while (grid.isConnected) {
    const pause = new Promise((resolve) => setTimeout(resolve, POLL_MS));
    if (!document.hidden) {
      try {
        const known = new URLSearchParams([...grid.children].map((tile) => ["has", tile.stamp]));
        follow(grid, await getJson(`${path}?${known}`), (camera) => camera.id, newTile, draw);
      } catch {
        for (const tile of grid.children) cover(tile, "down", "Crosscam does not answer");
      }
    }
    await pause;
  }
  grid.isPolling = false;
}

function newTile() {
  const name = Object.assign(make("button", "name"), { title: "Enlarge or shrink" });
  const picture = Object.assign(make("img"), { alt: "", draggable: false });
  const view = make("div", "view", picture, make("div", "masks"), make("div", "boxes"));
  const tile = make("div", "tile", make("div", "screen", view, make("div", "cover")), name, make("div", "status"));
  name.onclick = () => tile.classList.toggle("large");
  picture.onload = () => view.style.setProperty("--shape", picture.naturalWidth / picture.naturalHeight);
  return tile;
}

function draw(tile, camera) {
  setText(tile.querySelector(".name"), camera.name);
  setText(tile.querySelector(".status"), camera.text);
  tile.classList.toggle("strained", camera.isStrained);
  if (camera.picture) [tile.querySelector("img").src, tile.stamp] = [camera.picture, camera.stamp];
  if (camera.state !== "live") cover(tile, camera.state, camera.state);
  else if (camera.age < STALE_SECONDS) cover(tile, "live", "");
  else cover(tile, "connecting", "Waiting for a picture");
  follow(tile.querySelector(".masks"), camera.masks, String, () => make("div", "mask"), place);
  const keyOf = (box, index) => box.sighting ?? `new ${index}`;
  follow(tile.querySelector(".boxes"), camera.boxes ?? [], keyOf, () => make("button", "box", make("span")), (element, box) => {
    place(element, box.sides);
    element.disabled = !box.sighting;
    element.dataset.sighting = box.sighting ?? "";
    element.ariaLabel = box.person ? `Person ${box.person}` : "Someone new";
    setText(element.firstChild, String(box.person ?? ""));
  });
}

// The last picture is hidden, because a still one would pass for an empty scene.
function cover(tile, state, words) {
  tile.dataset.state = state;
  setText(tile.querySelector(".cover"), words);
}

function place(element, [left, top, right, bottom]) {
  element.style.inset = [top, 1 - right, 1 - bottom, left].map((share) => `${100 * share}%`).join(" ");
}
