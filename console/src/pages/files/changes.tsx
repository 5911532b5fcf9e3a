import { type ReactNode, useState } from "react";
import { Empty } from "../../ui/page";
import { Pager } from "../../ui/table";
import { State } from "../../ui/values";
import { TextDiff } from "./content";
import { type Entry, modeOf } from "./entry";

const TONES = { added: "good", removed: "bad", modified: "warn" } as const;
/** Each open diff is two requests. */
const MOST_OPEN = 5;

export interface Change {
  path: string;
  /** Which tree the path is in, if there are several. */
  place?: string;
  change: keyof typeof TONES;
  before: Entry | null;
  after: Entry | null;
}

/** Its body is made only while it is open. */
export function Fold(props: { summary: ReactNode; begins: boolean; children: ReactNode }) {
  const [open, setOpen] = useState(props.begins);
  return (
    <details open={open} onToggle={(event) => setOpen(event.currentTarget.open)}>
      <summary>{props.summary}</summary>
      {open && <div className="stack">{props.children}</div>}
    </details>
  );
}

function alterations({ before, after }: Change): string[] {
  if (!before || !after) return [];
  const readers = [modeOf, ({ uid, gid }: Entry) => `${uid}:${gid}`, ({ target }: Entry) => target];
  return readers.flatMap((read) =>
    read(before) === read(after) ? [] : [`${read(before) ?? "–"} → ${read(after) ?? "–"}`],
  );
}

export function Changes<T extends Change>(props: {
  changes: T[];
  next: string | null;
  /** The URL of a file's content on one side. */
  content: (side: "before" | "after", change: T) => string;
}) {
  const { changes, next, content } = props;

  function row(change: T) {
    const [before, after] = (["before", "after"] as const).map((side) =>
      change[side]?.kind === "file" ? content(side, change) : undefined,
    );
    const kind = (change.after ?? change.before)?.kind;
    const notes = [change.place, kind !== "file" && kind, ...alterations(change)];
    const summary = (
      <>
        <State value={change.change} tone={TONES[change.change]} /> <code>{change.path}</code>{" "}
        <small>{notes.filter(Boolean).join(", ")}</small>
      </>
    );
    const key = `${change.place} ${change.path}`;
    return before || after ? (
      <Fold key={key} summary={summary} begins={changes.length <= MOST_OPEN}>
        <TextDiff before={before} after={after} />
      </Fold>
    ) : (
      <p key={key}>{summary}</p>
    );
  }

  return (
    <>
      {changes.length ? (
        <div className="changes">{changes.map(row)}</div>
      ) : (
        <Empty>{next ? "Nothing differs so far." : "Nothing differs."}</Empty>
      )}
      <Pager next={next} />
    </>
  );
}
