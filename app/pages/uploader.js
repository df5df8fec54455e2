// Sends videos to the server one by one, and reports when they have all arrived.

export default function ({ data, parentElement, setTriggerValue }) {
  const root = parentElement.querySelector(".uploader");
  root.path = data.path;
  root.report = () => setTriggerValue("click", { action: "uploaded", id: Date.now(), x: 0, y: 0 });
  if (root.children.length) return;
  const input = Object.assign(make("input"), { type: "file", multiple: true });
  const status = make("div", "status"), problems = make("div", "notice error");
  root.append(make("label", "", input, make("b", "", "Choose video files"), " or drop them here"), status, problems);
  let queue = Promise.resolve();

  function add(files) {
    problems.textContent = "";
    queue = queue.then(async () => {
      for (const [index, file] of files.entries()) {
        const show = (share) => setText(status, `Uploading ${index + 1} of ${files.length}: ${file.name}, ${Math.floor(100 * share)}%`);
        show(0);
        await send(root.path, file, show).catch((problem) => problems.append(`${problem}\n`));
      }
      setText(status, "");
      root.report();
    });
  }

  input.onchange = () => {
    add([...input.files]);
    input.value = "";
  };
  root.ondragover = (event) => event.preventDefault();
  root.ondrop = (event) => {
    event.preventDefault();
    add([...event.dataTransfer.files]);
  };
}

// `fetch` cannot say how much it has sent.
function send(path, file, onProgress) {
  return new Promise((resolve, reject) => {
    const request = new XMLHttpRequest();
    request.open("PUT", `${path}?${new URLSearchParams({ name: file.name })}`);
    request.upload.onprogress = (event) => onProgress(event.loaded / (event.total || 1));
    request.onload = () => (request.status === 204 ? resolve() : reject(request.responseText));
    request.onerror = () => reject(`${file.name} did not arrive. It may be a folder, or too large for the server.`);
    request.send(file);
  });
}
