// Shows new alerts and faults on every page, and sounds until the alerts are handled.

const POLL_MS = 500, SOUND_MS = 3000;

export default function ({ data }) {
  // It lives outside the page's own elements, so that no rerun or change of page restarts it.
  if (document.querySelector(".tray")) return;
  const tray = make("div", "tray"), faults = make("div", "faults"), list = make("div", "alerts");
  const footer = make("div", "more");
  faults.role = "status";
  list.role = "alert";
  tray.append(faults, list, footer);
  document.querySelector(".stApp").append(tray);
  const audio = new AudioContext();
  // Browsers keep a page silent until it has been used.
  for (const name of ["pointerdown", "keydown"]) addEventListener(name, () => audio.resume(), true);
  let isPolling = false, soundedAt = 0, newest = 0, failures = 0, footerKey;

  async function handle(first, last, state) {
    const path = data.handlingPath.replace("{first}", first).replace("{last}", last);
    await fetch(path.replace("{state}", state), { method: "POST" });
    poll();
  }

  function handlers(label, ...change) {
    return data.mayHandle ? [button(label, () => handle(...change))] : [];
  }

  function card(alert) {
    const clip = () => openClip(data.clipPath.replace("{sighting_id}", alert.sighting), `${alert.watch}: ${alert.where}`);
    const route = Object.assign(make("a", "", "Route"), { href: `/route?sighting=${alert.sighting}` });
    return make(
      "div", "alert",
      Object.assign(make("img"), { src: alert.crop, alt: "The person seen", onclick: clip }),
      make(
        "div", "", make("b", "", alert.watch), make("div", "", alert.where), make("div", "ago"),
        make(
          "div", "buttons", button("Clip", clip),
          ...handlers("Acknowledge", alert.id, alert.id, "acknowledged"),
          ...handlers("Dismiss", alert.id, alert.id, "dismissed"), route,
        ),
      ),
    );
  }

  function show({ alerts, count, warnings }) {
    setText(faults, warnings.join("\n"));
    follow(list, alerts, (alert) => alert.id, card, (element, alert) => setText(element.querySelector(".ago"), alert.ago));
    const latest = alerts[0]?.id ?? 0, isMuted = count > 0 && audio.state !== "running";
    if (footerKey !== (footerKey = `${count} ${latest} ${isMuted}`)) {
      footer.replaceChildren(
        ...(count > 1 ? [`${count} new alerts`, ...handlers("Acknowledge all", 1, latest, "acknowledged")] : []),
        ...(isMuted ? [button("Turn the sound on", () => audio.resume())] : []),
      );
    }
    if (count && (latest > newest || Date.now() - soundedAt > SOUND_MS)) {
      soundedAt = Date.now();
      chime(audio);
    }
    newest = Math.max(newest, latest);
  }

  async function poll() {
    if (isPolling) return;
    isPolling = true;
    try {
      show(await getJson(data.alertsPath));
      failures = 0;
    } catch (error) {
      if (error.message === LOGGED_OUT) location.reload();
      else if (++failures > 2) setText(faults, "Crosscam does not answer, so no alerts will show here.");
    }
    isPolling = false;
  }

  // A hidden tab's own timers are slowed to one a minute. A worker's are not.
  const clock = new Blob([`setInterval(() => postMessage(0), ${POLL_MS})`], { type: "text/javascript" });
  tray.clock = Object.assign(new Worker(URL.createObjectURL(clock)), { onmessage: poll });
  poll();
}

function button(label, onclick) {
  return Object.assign(make("button", "", label), { onclick });
}

function chime(audio) {
  if (audio.state !== "running") return;
  for (const [delay, frequency] of [[0, 880], [0.2, 660]]) {
    const tone = new OscillatorNode(audio, { frequency });
    tone.connect(new GainNode(audio, { gain: 0.15 })).connect(audio.destination);
    tone.start(audio.currentTime + delay);
    tone.stop(audio.currentTime + delay + 0.15);
  }
}
