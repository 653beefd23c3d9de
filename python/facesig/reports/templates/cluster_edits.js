// Keeps the user's edits in the browser, and saves them as a names file. cluster.js draws them.
"use strict";

const NOBODY = "nobody";
const KEYS_A_ROW = 100; // a spreadsheet's cell holds 32,767 characters

const $ = (selector, within = document) => within.querySelector(selector);

const data = JSON.parse($("#data").textContent);
const known = new Set(data.names);
const { groups, singles } = data;
for (const [index, group] of groups.entries()) {
  group.index = index; // a person's groups share their number
  group.id = `group ${group.faces[0].id}`;
  for (const face of group.faces) face.label = group.label;
}
for (const face of singles) face.label = "";
const allFaces = [...groups.flatMap((group) => group.faces), ...singles];

// The edits: for a group or a face, by its id, a new `name`. A rejected face's is NOBODY.

const STORE = `facesig ${location.pathname}`;
let edits = new Map();
let canStore = true;

// A page that was made again keeps an edit only if it is unsaved, and its label is still the same.
function loadEdits() {
  let old = null;
  try {
    old = JSON.parse(localStorage.getItem(STORE));
  } catch {
    canStore = false;
  }
  const owners = new Map(allFaces.map((face) => [face.id, face]));
  const oldEdits = new Map(old?.edits), samePage = old?.page === data.id;
  for (const group of groups) {
    // A name follows the group's best face to a new page, unless that face was rejected.
    const faces = samePage ? group.faces : group.faces.filter((face) => !oldEdits.has(face.id));
    for (const face of faces) owners.set(`group ${face.id}`, group);
  }
  edits = new Map();
  for (const [id, edit] of oldEdits) {
    const owner = owners.get(id);
    if (owner?.label === edit.was && (samePage || !edit.saved)) edits.set(owner.id, edit);
  }
}

function storeEdits() {
  try {
    const text = JSON.stringify({ page: data.id, edits: [...edits] });
    if (edits.size) localStorage.setItem(STORE, text);
    else localStorage.removeItem(STORE);
  } catch {
    canStore = false;
  }
}

// A `name` of null takes the edit back.
function edit(item, name) {
  if (name === null) edits.delete(item.id);
  else edits.set(item.id, { name, was: item.label });
  $("#saved").hidden = true;
  storeEdits();
  showEdits();
}

const nameOf = (item) => edits.get(item.id)?.name ?? item.label;
const isNobody = (name) => name.toLowerCase() === NOBODY;
const personOf = (item) => (isNobody(nameOf(item)) ? "" : nameOf(item));

// Saving

function csvCell(text) {
  const inert = text.replace(/(^|;)(?=[\s"]*[=+\-@])/g, "$1'"); // or a spreadsheet would run it
  return `"${inert.replaceAll('"', '""')}"`;
}

function namesFile() {
  const rows = [];
  for (const group of groups.filter((group) => edits.has(group.id))) {
    const keys = group.faces.filter((face) => !edits.has(face.id)).map((face) => face.key);
    for (let at = 0; at < keys.length; at += KEYS_A_ROW) {
      rows.push([`${group.index}`, nameOf(group), keys.slice(at, at + KEYS_A_ROW).join(" ")]);
    }
  }
  for (const face of allFaces.filter((face) => edits.has(face.id))) {
    rows.push(["", nameOf(face), face.key]);
  }
  const lines = rows.map((row, at) => [...row, at ? "" : data.folders].map(csvCell).join(","));
  return ["\ufeffgroup,name,enrol,folders", ...lines, ""].join("\r\n");
}

function save() {
  if (!edits.size) return;
  // A name of its own, or the browser would add "(1)" and the command would take the older file.
  const now = new Date(Date.now() - 60000 * new Date().getTimezoneOffset()).toISOString();
  const link = document.createElement("a");
  link.download = `names-${now.slice(0, 19).replace("T", "-").replaceAll(":", "")}.csv`;
  link.href = URL.createObjectURL(new Blob([namesFile()], { type: "text/csv" }));
  link.click();
  for (const one of edits.values()) one.saved = true;
  storeEdits();
  $("#saved code").textContent = `facesig enroll ${data.gallery} ~/Downloads/${link.download}`;
  $("#saved").hidden = false;
}

