// Draws the groups and faces of cluster_edits.js, which runs first. Names and paths reach the page
// only as text. Cards are made when they are shown, so a large archive opens at once.

const GROUPS_AT_ONCE = 40, SINGLES_AT_ONCE = 120, FACES_AT_ONCE = 1000, SUGGESTIONS = 100;

const copyOf = (template) => $(template).content.firstElementChild.cloneNode(true);
const count = (number, noun) => `${number.toLocaleString("en")} ${noun}${number === 1 ? "" : "s"}`;
const tidy = (name) => name.normalize("NFC").trim().split(/\s+/).join(" ");
const folded = (text) => text.normalize("NFD").replace(/\p{M}/gu, "").toLowerCase();

// An element that shows an edit has an `update` function.
function showEdits() {
  $("#save").disabled = !edits.size;
  $("#save").textContent = edits.size ? `Save ${count(edits.size, "change")}` : "Save";
  for (const element of document.querySelectorAll(".group, .single")) element.update();
}

function setText(element, text) {
  if (element.textContent !== text) element.textContent = text;
}

const quotedPath = (face) => face.key.split(":").pop();

function pathOf(face) {
  try {
    return decodeURIComponent(quotedPath(face));
  } catch {
    return quotedPath(face); // the file's name is not UTF-8
  }
}

const titleOf = (group) => personOf(group) || `Group ${group.number}`;
const fileOf = (face) => pathOf(face).split("/").pop();

function picture(image, face) {
  image.alt = fileOf(face);
  if (face.picture) image.src = face.picture;
  return image;
}

// A face's picture, which a click rejects or takes back.
function tile(face) {
  const button = document.createElement("button");
  button.className = `face${face.doubtful ? " doubtful" : ""}${face.enrolled ? " enrolled" : ""}`;
  button.title = pathOf(face);
  button.tabIndex = -1;
  button.append(picture(new Image(), face));
  button.face = face;
  return button;
}

function singleCard(face, rejected = false) {
  const card = copyOf("#one"), box = $(".name", card), link = $("a", card), button = tile(face);
  card.prepend(button);
  link.href = `file://${quotedPath(face)}`;
  link.textContent = face.flaw || fileOf(face);
  box.setAttribute("aria-label", `Name of the face in ${fileOf(face)}`);
  box.hidden = button.disabled = Boolean(face.flaw);
  box.oninput = () => edit(face, tidy(box.value) || (rejected ? NOBODY : null));
  button.onclick = () => edit(face, rejected || isNobody(nameOf(face)) ? null : NOBODY);
  card.update = () => {
    box.placeholder = isNobody(nameOf(face)) ? NOBODY : "Name";
    if (document.activeElement !== box) box.value = edits.has(face.id) ? personOf(face) : "";
    card.classList.toggle("changed", Boolean(edits.has(face.id) && personOf(face)));
    if (!rejected && !face.flaw) button.setAttribute("aria-pressed", isNobody(nameOf(face)));
  };
  card.update();
  return card;
}

// What saving would do to a group.
function effectOf(group) {
  const name = nameOf(group);
  if (!edits.has(group.id)) return group.tie.length ? "These two fit almost equally:" : "";
  if (isNobody(name)) return "Will be ignored";
  if (known.has(name)) return `Joins ${name}, who is known`;
  const same = [...edits].some(([id, other]) => other.name === name && id !== group.id);
  return same ? "The same person as another on this page" : "A new person";
}

function groupCard(group) {
  const card = copyOf("#group"), box = $(".name", card), ignore = $(".ignore", card);
  const nearest = groups[group.nearest];
  const more = groups[group.index - 1]?.number === group.number;
  const rename = (name) => edit(group, name && name !== group.label ? name : null);
  card.id = `group-${group.index}`;
  $("h3 span", card).textContent =
    count(group.faces.length, more ? "more face" : "face") +
    (group.folder ? `, in the folder ${group.folder}` : "");
  box.setAttribute("aria-label", `Name of group ${group.number}`);
  box.oninput = () => rename(tidy(box.value));
  box.onblur = () => card.update();
  ignore.hidden = group.label === NOBODY;
  ignore.onclick = () => rename(isNobody(nameOf(group)) ? "" : NOBODY);
  if (nearest) {
    picture($(".nearest img", card), nearest.faces[0]).alt = "";
    $(".nearest", card).href = `#group-${nearest.index}`;
    $(".nearest", card).onclick = () => reveal(nearest);
  } else {
    $(".nearest", card).remove();
  }
  for (const name of group.tie) {
    const offer = document.createElement("button");
    offer.textContent = name;
    offer.onclick = () => rename(name);
    $(".offers", card).append(offer);
  }
  const updateFaces = drawFaces(card, group);
  card.update = () => {
    const ignored = isNobody(nameOf(group));
    if (document.activeElement !== box) box.value = personOf(group);
    box.placeholder = ignored ? NOBODY : group.label || "Who is this?";
    card.classList.toggle("changed", edits.has(group.id));
    card.classList.toggle("ignored", ignored && edits.has(group.id));
    setText(ignore, ignored ? "Undo" : "Ignore");
    setText($("h3 bdi", card), titleOf(group));
    setText($(".effect", card), effectOf(group));
    if (nearest) {
      setText($(".nearest span", card), `Resembles ${titleOf(nearest)}, score ${group.score}`);
    }
    updateFaces();
  };
  card.update();
  return card;
}

// Draws a sample of a group's faces, with buttons for the rest. It gives their `update`.
function drawFaces(card, group) {
  const grid = $(".faces", card), more = $(".more", card), fewer = $(".fewer", card);
  const sample = matchMedia("(max-width: 520px)").matches ? 9 : 15;
  let rejected = null;
  function show(number) {
    while (grid.children.length > number) grid.lastChild.remove();
    grid.append(...group.faces.slice(grid.children.length, number).map(tile));
    if (!$('[tabindex="0"]', grid)) grid.firstChild.tabIndex = 0;
    const left = group.faces.length - number;
    more.hidden = left <= 0;
    more.textContent = left > FACES_AT_ONCE
      ? `Show ${count(FACES_AT_ONCE, "more face")}`
      : `Show all ${count(group.faces.length, "face")}`;
    fewer.hidden = number <= sample;
    rejected = null;
    update();
  }
  function update() {
    const now = group.faces.filter((face) => edits.has(face.id));
    if (rejected?.length === now.length) return;
    rejected = now;
    for (const tile of grid.children) tile.setAttribute("aria-pressed", edits.has(tile.face.id));
    $(".rejected", card).hidden = !now.length;
    $(".singles", card).replaceChildren(...now.map((face) => singleCard(face, true)));
  }
  grid.onclick = (event) => {
    const face = event.target.closest(".face")?.face;
    if (face) edit(face, edits.has(face.id) ? null : NOBODY);
  };
  grid.onkeydown = moveAmongFaces;
  more.onclick = () => {
    const first = grid.children.length;
    show(first + FACES_AT_ONCE);
    focusFace(grid.children[first]);
  };
  fewer.onclick = () => {
    show(sample);
    more.focus();
  };
  show(sample);
  return update;
}

// A group's faces are one stop for Tab, and the arrows move within it.
function focusFace(button) {
  $('[tabindex="0"]', button.parentNode).tabIndex = -1;
  button.tabIndex = 0;
  button.focus();
}

function moveAmongFaces({ key, target, currentTarget: grid }) {
  const buttons = [...grid.children], at = buttons.indexOf(target);
  const above = (other) => other.offsetTop < target.offsetTop && inColumn(other);
  const below = (other) => other.offsetTop > target.offsetTop && inColumn(other);
  const inColumn = ({ offsetLeft, offsetWidth }) =>
    offsetLeft <= target.offsetLeft && target.offsetLeft < offsetLeft + offsetWidth;
  const next = {
    ArrowLeft: () => buttons[at - 1],
    ArrowRight: () => buttons[at + 1],
    ArrowUp: () => buttons.findLast(above),
    ArrowDown: () => buttons.find(below),
    Home: () => buttons[0],
    End: () => buttons.at(-1),
  }[key]?.();
  if (next) focusFace(next);
  return !next; // false keeps the page from scrolling
}

// The sections. A group stays in the one that its label gave it, so nothing moves while you type.

const sections = [
  ["#unnamed", groups.filter((group) => !group.label)],
  ["#named", groups.filter((group) => group.label && group.label !== NOBODY)],
  ["#single", singles],
  ["#ignored", groups.filter((group) => group.label === NOBODY)],
].map(([id, items]) => ({
  element: $(id), list: $(`${id} > div`), link: $(`a[href="${id}"]`), items,
}));

function showMore(section) {
  const { list, found } = section, isSingles = section.items === singles;
  const start = list.children.length, step = isSingles ? SINGLES_AT_ONCE : GROUPS_AT_ONCE;
  const draw = (item) => (isSingles ? singleCard(item) : groupCard(item));
  list.append(...found.slice(start, start + step).map(draw));
  const more = $(":scope > .more", section.element), left = found.length - list.children.length;
  more.hidden = !left;
  more.textContent = `Show more (${count(left, isSingles ? "face" : "group")} left)`;
  more.onclick = () => $(".name", showMore(section)).focus();
  return list.children[start];
}

function drawSections() {
  const words = folded(tidy($("#find").value));
  const inFile = (face) => (face.text ??= folded(pathOf(face))).includes(words);
  const matches = (item) =>
    !words ||
    folded(item.faces ? titleOf(item) : nameOf(item)).includes(words) ||
    (item.faces ?? [item]).some(inFile);
  for (const section of sections) {
    section.found = section.items.filter(matches);
    section.element.hidden = section.link.hidden = !section.found.length;
    $("b", section.link).textContent = section.found.length.toLocaleString("en");
    section.list.replaceChildren();
    showMore(section);
  }
  $("#nothing").hidden = sections.some((section) => section.found.length);
}

// Makes a group's card exist, so that a link can lead to it.
function reveal(group) {
  if (!sections.some((section) => section.found.includes(group))) {
    $("#find").value = "";
    drawSections();
  }
  const section = sections.find((section) => section.found.includes(group));
  while (!$(`#group-${group.index}`)) showMore(section);
}

function focusNextName(box, step) {
  const section = sections.find(({ element }) => element.contains(box));
  if (section.list.lastChild.contains(box) && step > 0) showMore(section);
  const boxes = [...document.querySelectorAll(".name:not([hidden])")];
  const next = boxes[boxes.indexOf(box) + step] ?? $("#save");
  next.focus({ preventScroll: true });
  next.select?.();
  next.closest(".group, .single")?.scrollIntoView({ block: "nearest" });
}

// Offers the gallery's names and those typed elsewhere on the page.
function suggest(box) {
  const typed = tidy(box.value), words = folded(typed);
  const names = new Set([...[...edits.values()].map((one) => one.name), ...known]);
  const fitting = [...names].filter(
    (name) => name && name !== typed && !isNobody(name) && folded(name).includes(words),
  );
  $("#names").replaceChildren(...fitting.slice(0, SUGGESTIONS).map((name) => new Option("", name)));
}

for (const type of ["focusin", "input"]) {
  document.addEventListener(type, ({ target }) => target.matches(".name") && suggest(target));
}
document.addEventListener("keydown", (event) => {
  if (event.key === "s" && (event.ctrlKey || event.metaKey)) {
    event.preventDefault();
    save();
  } else if (event.key === "Enter" && !event.isComposing && event.target.matches(".name")) {
    event.preventDefault();
    focusNextName(event.target, event.shiftKey ? -1 : 1);
  }
});
addEventListener("storage", ({ key }) => {
  if (key !== STORE) return; // the same page is open in another tab
  loadEdits();
  showEdits();
});
addEventListener("beforeunload", (event) => {
  if (!canStore && [...edits.values()].some((one) => !one.saved)) event.preventDefault();
});
$("#save").onclick = save;
$("#find").oninput = drawSections;

loadEdits();
drawSections();
showEdits();
