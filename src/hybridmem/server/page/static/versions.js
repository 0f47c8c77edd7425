// The versions, what each changed, and rolling back.

import { get, post } from "./api.js";
import { button, count, decision, dialog, empty, form, h, heading, load, pager, said, sourceLink, tag, time, toast } from "./dom.js";
import { snapshot, start } from "./snapshot.js";
import { refresh } from "./state.js";

const PAGE = 15;

export function versions() {
  const list = h("div"), opened = new Set();
  let offset = 0;
  const go = to => { offset = to; update(); };
  const update = () => load(list, async signal => {
    const { total, head, versions } = await get("versions", { offset, limit: PAGE }, { signal });
    if (offset && !versions.length) return go(0);
    if (!total) return empty("No versions yet", "Each sleep promotes what surprised the model into its weights, and makes a version that you can go back to.");
    const beginning = offset + PAGE >= total && h(head ? "li.version" : "li.version.head",
      h("div.row.apart", h("h2", "Before any sleep ", !head && tag("Current", "cool")),
        head && button("Roll back to here", () => rollBack(0), "quiet", { "aria-label": "Roll back to before any sleep" })));
    return [
      h("ol.cards.timeline", { "aria-label": "Versions" }, versions.map(one => versionCard(one, head, opened)), beginning),
      pager(offset, PAGE, total, go),
    ];
  });
  return { element: h("section.stack", heading("Versions", "One for each sleep. See what it changed, or go back to it."), list), update };
}

function versionCard({ id, parent, created, episodes, decisions, active, digest }, head, opened) {
  const changed = h("div");
  function ontoggle({ target }) {
    if (!target.open) return opened.delete(id);
    opened.add(id);
    load(changed, async () => changes(await get("changes", { old: parent ?? 0, new: id })));
  }
  const action = (label, name, onclick) => button(label, onclick, "quiet", { "aria-label": name, "data-key": name });
  const move = active ? ["Roll back to here", `Roll back to version ${id}`] : ["Restore", `Restore version ${id}`];
  return h(id === head ? "li.version.head" : "li.version",
    h("h2", `Version ${id} `, id === head && tag("Current", "cool"), !active && tag("Not in use")),
    h("p.muted", `Slept on ${count(episodes, "source")}${parent ? `, after version\u00a0${parent}` : ""}`),
    h("ul.decisions", decisions.map(one => h("li", dated(one), h("div", decision(one))))),
    episodes > decisions.length && h("p.muted", `And ${episodes - decisions.length} more, which are under Sources.`),
    h("details", { ontoggle, open: opened.has(id) }, h("summary", "What changed"), changed),
    h("footer",
      h("div.about", time({ date: created }, true), h("code", { title: digest }, digest.slice(0, 10))),
      h("div.actions", action("Snapshot", `Snapshot of version ${id}`, () => snapshot(id)),
        id !== head && action(...move, () => rollBack(id, active)))));
}

const dated = source => [sourceLink(source), " ", h("span.muted", time(source))];

function changes(found) {
  const source = one => h("li", dated(one));
  const groups = [
    ["Notes added", found.facts_added, text => said("li.added", text)],
    ["Notes updated", found.facts_changed, pair => h("li.updated", said("s", pair.from), " ", said("span", pair.to))],
    ["Notes removed", found.facts_removed, text => said("li.removed", text)],
    ["Sources added", found.episodes_added, source],
    ["Sources removed", found.episodes_removed, source],
    ["Settings", listOf(found.settings_changed), ([key, [was, now]]) => h("li", `${key}: ${was} → ${now}`)],
  ].filter(([, items]) => items.total);
  if (!groups.length) return h("p.muted", "Nothing differs.");
  return h("div.changes", groups.map(([title, items, show]) => start(title, items, show)));
}

const listOf = object => ({ total: Object.keys(object).length, first: Object.entries(object) });

function rollBack(version, back = true) {
  const name = version ? `version ${version}` : "before any sleep";
  const { body, close } = dialog(back ? `Roll back to ${name}?` : `Restore ${name}?`);
  const preview = changed => load(body, async () => {
    const found = await get("changes", { old: "head", new: version });
    async function submit() {
      try {
        await post("rollback", { version, head: found.from ?? 0 });
      } catch (error) {
        if (error.status === 409) return preview(true);
        throw error;
      }
      close();
      toast(`The memory is as of ${name}.`);
      refresh();
    }
    return form([
      changed && h("p.failure", { role: "alert" }, "The memory has changed, so nothing was moved. This is what would change now."),
      changes(found),
      h("p.muted", "Nothing is erased. Sources that are removed stop answering, until you restore their version or bring them back under Sources."),
    ], { label: back ? "Roll back" : "Restore", working: "Moving", cancel: close, submit });
  });
  preview();
}
