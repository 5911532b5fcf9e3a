import { useInfiniteQuery } from "@tanstack/react-query";
import { type ReactNode, useEffect, useState } from "react";
import { Link } from "wouter";
import { api, data } from "../../api/client";
import { useSession } from "../../shell/session";
import { Input } from "../../ui/fields";
import { type Entries, Form } from "../../ui/form";
import { Card, Empty, Notice, Page } from "../../ui/page";
import { byPlace, Table } from "../../ui/table";
import { useUrl } from "../../ui/url";
import { filePage } from "../branches/branch";
import { entryOf, gapOf, imageFilePage } from "../images/image-files";
import type { Entry } from "./entry";
import { ATTRIBUTES, EntryLink } from "./listing";

const MOST_PER_TREE = 100;
/** With so many matches on the screen, a search goes on only when it is asked to. */
const ENOUGH = 200;

interface Wanted {
  path?: string;
  text?: string;
  sha256?: string;
  size?: number;
  project?: string;
}

interface Findings {
  matches: { entry: Entry; href: string; holders: ReactNode }[];
  /** What the matches do not cover. */
  gaps: string[];
  next: string | null;
}

export function FileSearch() {
  const [{ path, text, sha256, size }, change] = useUrl();
  const { project } = useSession();
  const [round, setRound] = useState(0);
  const wanted = { path, text, sha256, size: size ? Number(size) : undefined, project };

  function search(form: Entries) {
    const given = { path: form.text("path"), text: form.raw("text"), sha256: form.text("sha256") };
    if (!Object.values(given).some(Boolean)) throw new Error("Give a path, a text or a SHA-256.");
    change({ ...given, size: form.text("size") });
    setRound(round + 1);
    return Promise.resolve();
  }

  return (
    <Page title="Find files">
      <div className="card" key={JSON.stringify(wanted)}>
        <Form submit="Search" run={search}>
          <div className="pair">
            <Input
              name="path"
              label="Name or path"
              hint="A glob: libssl.so* or /etc/**"
              defaultValue={path}
            />
            <Input name="text" label="Text in it" defaultValue={text} />
            <Input
              name="sha256"
              label="SHA-256"
              pattern="\s*[0-9a-fA-F]{64}\s*"
              defaultValue={sha256}
            />
            <Input
              name="size"
              label="Size in bytes"
              hint="It makes a SHA-256 fast."
              type="number"
              min={0}
              defaultValue={size}
            />
          </div>
        </Form>
      </div>
      {path || text || sha256 ? (
        <>
          <Results title="In branches" find={inBranches} wanted={wanted} round={round} />
          <Results title="In disk images" find={inImages} wanted={wanted} round={round} />
        </>
      ) : (
        <Empty>
          It looks in the newest version of each branch and snapshot, and inside every version of
          each disk image. All that you give must match.
        </Empty>
      )}
    </Page>
  );
}

function joined(links: ReactNode[]): ReactNode[] {
  return links.flatMap((link, index) => (index ? [", ", link] : [link]));
}

function cutShort(names: string): string {
  return `${names} may hold more matches than these`;
}

async function inBranches(wanted: Wanted, cursor?: string): Promise<Findings> {
  const query = { ...wanted, cursor, limit: MOST_PER_TREE };
  const { items, next_cursor } = await data(api.GET("/branch-findings", { params: { query } }));
  return {
    matches: items.flatMap(({ branches, files }) =>
      files.map((entry) => ({
        entry,
        href: filePage(branches[0]?.id ?? "", entry.path),
        holders: joined(
          branches.map(({ id, name }) => (
            <Link key={id} href={filePage(id, entry.path)}>
              {name}
            </Link>
          )),
        ),
      })),
    ),
    gaps: items
      .filter(({ truncated }) => truncated)
      .map(({ branches }) => cutShort(branches.map(({ name }) => name).join(", "))),
    next: next_cursor,
  };
}

async function inImages(wanted: Wanted, after?: string): Promise<Findings> {
  const query = { ...wanted, after, limit: MOST_PER_TREE };
  const { disks, next } = await data(api.GET("/image-search", { params: { query } }));
  const findings: Findings = { matches: [], gaps: [], next };
  for (const { images, instances, entries, truncated, unread } of disks) {
    for (const file of entries) {
      const places = [
        ...images.map(({ id, name, version }) => ({
          text: `${name}@${version}`,
          href: imageFilePage(id, version, file),
        })),
        ...instances.map(({ id, name }) => ({
          text: `instance ${name}`,
          href: `/instances/${id}`,
        })),
      ];
      const links = places.map(({ text, href }) => (
        <Link key={href} href={href}>
          {text}
        </Link>
      ));
      findings.matches.push({
        entry: entryOf(file),
        href: places[0]?.href ?? "",
        holders: joined(links),
      });
    }
    const labels = images.map(({ name, version }) => `${name}@${version}`);
    const names = (labels.length ? labels : instances.map(({ name }) => name)).join(", ");
    if (truncated) findings.gaps.push(cutShort(names));
    findings.gaps.push(...unread.map((gap) => `Not searched in ${names}: ${gapOf(gap)}`));
  }
  return findings;
}

function Results(props: {
  title: string;
  find: (wanted: Wanted, cursor?: string) => Promise<Findings>;
  wanted: Wanted;
  round: number;
}) {
  const { title, find, wanted, round } = props;
  const search = useInfiniteQuery({
    queryKey: ["findings", title, wanted, round],
    queryFn: ({ pageParam }) => find(wanted, pageParam),
    initialPageParam: undefined as string | undefined,
    getNextPageParam: ({ next }) => next,
    // A search reads whole disks, so no event repeats it, and no later visit finds it kept.
    staleTime: "static",
    gcTime: 0,
    structuralSharing: false,
  });
  const { error, isFetching, hasNextPage, fetchNextPage } = search;
  const pages = search.data?.pages ?? [];
  const matches = pages.flatMap((page) => page.matches);
  const gaps = pages.flatMap((page) => page.gaps);
  const goesOn = hasNextPage && !isFetching && !error && matches.length < ENOUGH;
  useEffect(() => {
    if (goesOn) void fetchNextPage();
  }, [goesOn, fetchNextPage, pages.length]);
  const busy = isFetching || goesOn;
  const status = busy ? (
    <span className="muted" role="status" aria-busy>
      Searching…
    </span>
  ) : (
    hasNextPage && (
      <button type="button" onClick={() => void fetchNextPage()}>
        Search the rest
      </button>
    )
  );
  return (
    <Card title={title} actions={status}>
      <Notice>{error?.message}</Notice>
      <Notice tone="warn">
        {gaps.length > 0 && gaps.map((gap, index) => <p key={index}>{gap}.</p>)}
      </Notice>
      <Table
        label={`matches ${title.toLowerCase()}`}
        rows={matches}
        identify={byPlace}
        empty={busy || error ? "No match so far." : "No match."}
        columns={{
          Path: ({ entry, href }) => <EntryLink entry={entry} href={href} text={entry.path} />,
          In: ({ holders }) => holders,
          Size: ({ entry }) => ATTRIBUTES.Size(entry),
          Modified: ({ entry }) => ATTRIBUTES.Modified(entry),
        }}
      />
    </Card>
  );
}
