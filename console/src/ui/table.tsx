import { keepPreviousData, useQuery } from "@tanstack/react-query";
import { type Key, type ReactNode, useEffect, useRef, useState } from "react";
import { data, type Reply } from "../api/client";
import type { Page } from "../api/queries";
import { useSession } from "../shell/session";
import { Empty, Loaded } from "./page";
import { SETTLE_MS, useUrl } from "./url";
import { orDash } from "./values";

/** By heading. The columns `Select` and `Actions` show none. One that is `false` is left out. */
export type Columns<T> = Record<string, ((row: T) => ReactNode) | false>;

type Identify<T> = (row: T, place: number) => Key;

/** Not for rows that move: a link or an open dialog would pass to the row that took its place. */
export const byPlace: Identify<unknown> = (_, place) => place;

/** What tells a row from the others while the list changes around it. By default, its `id`. */
type Identity<T> = { identify?: Identify<T> } & ([T] extends [{ id: Key }]
  ? unknown
  : { identify: Identify<T> });

interface Layout<T> {
  label: string;
  columns: Columns<T>;
  empty?: ReactNode;
  /** For a heading, the API's sort key. The first is the API's default. */
  sorts?: Record<string, string>;
}

export function Table<T extends object>(props: Layout<T> & Identity<T> & { rows: T[] }) {
  const { label, rows, columns, empty, sorts, identify = (row) => (row as { id: Key }).id } = props;
  if (!rows.length) return <Empty>{empty}</Empty>;
  const shown = Object.entries(columns).flatMap(([name, cell]) => (cell ? [{ name, cell }] : []));
  return (
    // It takes the focus so that a keyboard can scroll it.
    <section className="table" aria-label={`Table of ${label}`} tabIndex={0}>
      <table>
        <thead>
          <tr>
            {shown.map(({ name }) => (
              <Heading key={name} name={name} sorts={sorts} />
            ))}
          </tr>
        </thead>
        <tbody>
          {rows.map((row, place) => (
            <tr key={identify(row, place)}>
              {shown.map(({ name, cell }) => (
                <td key={name} data-column={name}>
                  {name === "Actions" ? cell(row) : orDash(cell(row))}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
    </section>
  );
}

function Heading({ name, sorts = {} }: { name: string; sorts?: Record<string, string> }) {
  const [url, change] = useUrl();
  const key = sorts[name];
  if (!key) {
    const hidden = name === "Select" || name === "Actions";
    return <th>{hidden ? <span className="unseen">{name}</span> : name}</th>;
  }
  const sort = url.sort ?? Object.values(sorts)[0];
  const order = sort === key ? "ascending" : sort === `-${key}` ? "descending" : undefined;
  return (
    <th aria-sort={order}>
      <button type="button" onClick={() => change({ sort: sort === key ? `-${key}` : key })}>
        {name}
      </button>
    </th>
  );
}

export interface PageQuery {
  cursor?: string;
  search?: string;
  project?: string;
  limit: number;
}

/** One page of a list, chosen by the URL. */
export function usePage<T>(
  name: string,
  read: (query: PageQuery) => Reply<Page<T>>,
  isMoving?: (row: T) => boolean,
) {
  const [url] = useUrl();
  const { project } = useSession();
  return useQuery({
    queryKey: ["page", name, project, url],
    queryFn: () => data(read({ cursor: url.cursor, search: url.search, project, limit: 50 })),
    placeholderData: keepPreviousData,
    refetchInterval: ({ state }) => !!isMoving && !!state.data?.items.some(isMoving) && 2000,
  });
}

export function useEmptyText(otherwise: ReactNode): ReactNode {
  const narrowed = Object.keys(useUrl()[0]).some((name) => name !== "tab" && name !== "sort");
  return narrowed ? "Nothing matches. Loosen the filters." : otherwise;
}

/** A cursor leads only forward, so the way back is remembered. It is lost with a reload. */
const cursorBefore = new Map<string, string>();

export function Pager({ next }: { next: string | null }) {
  const [{ cursor = "" }, change] = useUrl();
  const before = cursorBefore.get(cursor);

  function advance(to: string) {
    if (to !== cursor) cursorBefore.set(to, cursor);
    change({ cursor: to });
  }

  return (
    (next || cursor) && (
      <div className="row pager">
        <button type="button" disabled={!cursor} onClick={() => change({ cursor: before })}>
          {cursor && before === undefined ? "First page" : "Previous page"}
        </button>
        <button type="button" disabled={!next} onClick={() => next && advance(next)}>
          Next page
        </button>
      </div>
    )
  );
}

type PagedProps<T> = Layout<T> & Identity<T> & { page: ReturnType<typeof usePage<T>> };

export function PagedTable<T extends object>(props: PagedProps<T>) {
  const text = useEmptyText(props.empty);
  return (
    <Loaded query={props.page}>
      {({ items, next_cursor }) => (
        <>
          <Table {...props} rows={items} empty={text} />
          <Pager next={next_cursor} />
        </>
      )}
    </Loaded>
  );
}

export function TextFilter({ name = "search", label = "Search", type = "search" }) {
  const [url, change] = useUrl();
  const applied = url[name] ?? "";
  const [typed, setTyped] = useState<string>();
  const settling = useRef<number>(undefined);
  useEffect(() => () => clearTimeout(settling.current), []);

  function take(text: string) {
    setTyped(text);
    clearTimeout(settling.current);
    settling.current = setTimeout(() => {
      change({ [name]: text }, true);
      setTyped(undefined);
    }, SETTLE_MS);
  }

  const input = (
    <input
      type={type}
      className={name === "search" ? "search" : undefined}
      aria-label={label}
      placeholder={label}
      maxLength={100}
      value={typed ?? applied}
      onChange={(event) => take(event.target.value)}
    />
  );
  // A date shows no placeholder.
  if (type !== "date") return input;
  return (
    <label className="row">
      {label} {input}
    </label>
  );
}

export function ChoiceFilter(props: { name: string; label: string; choices: readonly string[] }) {
  const [url, change] = useUrl();
  return (
    <select
      aria-label={props.label}
      value={url[props.name] ?? ""}
      onChange={(event) => change({ [props.name]: event.target.value })}
    >
      <option value="">{props.label}: any</option>
      {props.choices.map((choice) => (
        <option key={choice} value={choice}>
          {props.label}: {choice.replace("-", " ")}
        </option>
      ))}
    </select>
  );
}
