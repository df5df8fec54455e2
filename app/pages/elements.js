// Building elements and keeping them up to date. Text never passes through HTML here.

const LOGGED_OUT = "logged out";

function make(tag, className = "", ...children) {
  const element = Object.assign(document.createElement(tag), { className });
  element.append(...children);
  return element;
}

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

// Give a parent one child per item. Those that stay are kept, so that a click on one is not lost.
function follow(parent, items, keyOf, create, update) {
  const keys = items.map(keyOf);
  for (const child of [...parent.children]) if (!keys.includes(child.key)) child.remove();
  items.forEach((item, index) => {
    const known = [...parent.children].find((child) => child.key === keys[index]);
    const element = known ?? Object.assign(create(item), { key: keys[index] });
    if (parent.children[index] !== element) parent.insertBefore(element, parent.children[index] ?? null);
    update(element, item);
  });
}

async function getJson(path) {
  const response = await fetch(path, { signal: AbortSignal.timeout(5000) });
  if (response.status === 401) throw new Error(LOGGED_OUT);
  if (!response.ok) throw new Error(response.statusText);
  return response.json();
}
