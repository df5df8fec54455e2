// Plays clips as they arrive.

// This needs no rerun of the page, so the clip starts sooner and no rerun can close it.
function openClip(source, caption) {
  const app = document.querySelector(".stApp");
  const dialog = Object.assign(document.createElement("dialog"), {
    className: "player",
    innerHTML: `<form method="dialog"><button aria-label="Close">✕</button></form>
      <video class="clip" controls autoplay muted></video>`,
    onclose: () => dialog.remove(),
    onclick: (event) => {
      if (event.target === dialog && event.detail < 2) dialog.close();
    },
  });
  dialog.style.background = getComputedStyle(app).backgroundColor;
  dialog.append(caption);
  app.append(dialog);
  dialog.showModal();
  const video = dialog.querySelector("video");
  video.dataset.source = source;
  play(video);
}

async function play(video) {
  const next = (target, name) =>
    new Promise((resolve) => target.addEventListener(name, resolve, { once: true }));
  try {
    const source = new MediaSource();
    video.src = URL.createObjectURL(source);
    const [response] = await Promise.all([fetch(video.dataset.source), next(source, "sourceopen")]);
    URL.revokeObjectURL(video.src);
    if (!response.ok) throw new Error(await response.text());
    source.duration = Number(response.headers.get("X-Duration"));
    const buffer = source.addSourceBuffer('video/mp4; codecs="avc1.42C01F"');
    const reader = response.body.getReader();
    for (let part; !(part = await reader.read()).done; ) {
      if (!video.isConnected) return reader.cancel();
      buffer.appendBuffer(part.value);
      await next(buffer, "updateend");
    }
    source.endOfStream();
  } catch (error) {
    const notice = Object.assign(document.createElement("div"), {
      className: "notice error",
      role: "alert",
      textContent: error.message,
    });
    video.replaceWith(notice);
  }
}
