import { type KeyboardEvent, useEffect, useState } from "react";
import { useLocation } from "wouter";
import { api, data } from "../api/client";
import { useApi } from "../api/queries";
import { Dialog } from "../ui/action";
import { Icon } from "../ui/icon";
import { useSettled } from "../ui/url";
import { SECTIONS } from "./sections";
import { type Session, useSession } from "./session";

interface Entry {
  title: string;
  kind: string;
  path: string;
}

export function Palette() {
  const [open, setOpen] = useState(false);
  useEffect(() => {
    function listen(event: globalThis.KeyboardEvent) {
      if (event.key === "k" && (event.ctrlKey || event.metaKey)) {
        event.preventDefault();
        setOpen(true);
      }
    }
    addEventListener("keydown", listen);
    return () => removeEventListener("keydown", listen);
  }, []);
  return (
    <>
      <button type="button" className="palette-button" onClick={() => setOpen(true)}>
        <Icon name="search" /> Go to… <kbd>Ctrl K</kbd>
      </button>
      {open && (
        <Dialog title="Go to" close={() => setOpen(false)}>
          <Finder close={() => setOpen(false)} />
        </Dialog>
      )}
    </>
  );
}

function pages({ can }: Session): Entry[] {
  return SECTIONS.filter(({ role }) => can(role ?? "viewer")).flatMap(({ title, path, create }) => [
    { title, path, kind: "page" },
    ...(create && can("member")
      ? [{ title: create.title, path: `${path}/new`, kind: "action" }]
      : []),
  ]);
}

async function resources({ can, project }: Session, search: string) {
  if (!search) return { data: [] };
  const options = { params: { query: { search, project, limit: 5 } } };
  const kinds = { instance: "instances", image: "images", branch: "branches", node: "nodes" };
  const found = await Promise.all([
    data(api.GET("/instances", options)),
    data(api.GET("/images", options)),
    data(api.GET("/branches", options)),
    can("operator") ? data(api.GET("/nodes", options)) : { items: [] },
  ]);
  const entries = Object.entries(kinds).flatMap(([kind, section], index): Entry[] =>
    (found[index]?.items ?? []).map(({ id, name }) => ({
      title: name,
      kind,
      path: `/${section}/${id}`,
    })),
  );
  return { data: entries };
}

function Finder({ close }: { close: () => void }) {
  const session = useSession();
  const [, navigate] = useLocation();
  const [text, setText] = useState("");
  const [moves, setMoves] = useState(0);
  const wanted = text.trim().toLowerCase();
  const search = useSettled(wanted);
  const found = useApi(["palette", session.project, search], () => resources(session, search));
  const entries = [...pages(session), ...(found.data ?? [])].filter(({ title }) =>
    title.toLowerCase().includes(wanted),
  );
  const active = entries.at(moves % entries.length);

  function go(entry: Entry) {
    close();
    navigate(entry.path);
  }

  function steer(event: KeyboardEvent) {
    if (event.key === "ArrowDown") setMoves(moves + 1);
    else if (event.key === "ArrowUp") setMoves(moves - 1);
    else if (event.key === "Enter" && active) go(active);
    else return;
    event.preventDefault();
  }

  return (
    <div className="finder">
      <input
        role="combobox"
        aria-label="A page, an instance, an image, a branch or a node"
        aria-expanded
        aria-controls="entries"
        aria-activedescendant={active?.path}
        placeholder="A page, an instance, an image, a branch or a node"
        maxLength={100}
        value={text}
        onChange={(event) => {
          setText(event.target.value);
          setMoves(0);
        }}
        onKeyDown={steer}
      />
      <div id="entries" role="listbox" aria-label="Matches">
        {entries.map((entry) => (
          <button
            type="button"
            role="option"
            key={entry.path}
            id={entry.path}
            tabIndex={-1}
            aria-selected={entry === active}
            ref={entry === active ? (row) => void row?.scrollIntoView({ block: "nearest" }) : null}
            onClick={() => go(entry)}
          >
            {entry.title} <span className="muted">{entry.kind}</span>
          </button>
        ))}
      </div>
      {!entries.length && <p className="muted">{found.isFetching ? "Looking…" : "No match."}</p>}
    </div>
  );
}
