import type { ReactNode } from "react";
import { Link } from "wouter";
import { size } from "../../ui/format";
import { Icon } from "../../ui/icon";
import { type Columns, Pager, Table } from "../../ui/table";
import { Facts, When } from "../../ui/values";
import { type Entry, modeOf, nameOf, trailTo } from "./entry";

/** The address of the page that shows a path. */
export type Locate = (path: string) => string;

export function Trail({ path, locate }: { path: string; locate: Locate }) {
  return (
    <nav className="trail" aria-label="Path">
      {trailTo(path).map((step) => (
        <Link key={step} href={locate(step)} aria-current={step === path ? "page" : undefined}>
          {nameOf(step)}
        </Link>
      ))}
    </nav>
  );
}

export function EntryLink({ entry, href, text }: { entry: Entry; href: string; text: string }) {
  return (
    <>
      <Icon name={entry.kind === "directory" ? "project" : "file"} />{" "}
      <Link href={href}>{text}</Link>
      {entry.target !== null && <span className="muted"> → {entry.target}</span>}
    </>
  );
}

export const ATTRIBUTES = {
  Size: (entry: Entry) => entry.kind === "file" && size(entry.size_bytes),
  Mode: (entry: Entry) => <code>{modeOf(entry)}</code>,
  Owner: (entry: Entry) => `${entry.uid}:${entry.gid}`,
  Modified: (entry: Entry) => <When at={entry.mtime} />,
};

export function Listing<T extends Entry>(props: {
  entries: T[];
  next: string | null;
  locate: Locate;
  more?: Columns<T>;
}) {
  const { entries, next, locate, more } = props;
  return (
    <>
      <Table
        label="files"
        rows={entries}
        identify={({ path }) => path}
        empty="This directory is empty."
        columns={{
          Name: (entry) => (
            <EntryLink entry={entry} href={locate(entry.path)} text={nameOf(entry.path)} />
          ),
          ...ATTRIBUTES,
          ...more,
        }}
      />
      <Pager next={next} />
    </>
  );
}

export function Attributes({ entry, more }: { entry: Entry; more?: Record<string, ReactNode> }) {
  const facts = Object.entries(ATTRIBUTES).map(([name, show]) => [name, show(entry)] as const);
  const target = entry.target === null ? {} : { "Links to": <code>{entry.target}</code> };
  return <Facts facts={{ Kind: entry.kind, ...target, ...Object.fromEntries(facts), ...more }} />;
}
