import { useEffect, useState } from "react";
import { useLocation } from "wouter";
import { useSearch } from "wouter/use-browser-location";

type Values = Record<string, string | undefined>;

/** The query string. Any change leaves the present page of a list, unless it names a cursor. */
export function useUrl(): [Values, (changes: Values, replace?: boolean) => void] {
  const [path, navigate] = useLocation();
  const values: Values = Object.fromEntries(new URLSearchParams(useSearch()));
  function change(changes: Values, replace = false) {
    const query = new URLSearchParams(location.search);
    for (const [name, value] of Object.entries({ cursor: "", ...changes })) {
      if (value) query.set(name, value);
      else query.delete(name);
    }
    navigate(query.size ? `${path}?${query}` : path, { replace });
  }
  return [values, change];
}

export function oneOf<T extends string>(choices: readonly T[], text?: string): T | undefined {
  return choices.find((choice) => choice === text);
}

/** A pause this long ends a burst of typing. */
export const SETTLE_MS = 200;

/** The value, once typing has paused. */
export function useSettled<T>(value: T): T {
  const [settled, setSettled] = useState(value);
  useEffect(() => {
    const timer = setTimeout(() => setSettled(value), SETTLE_MS);
    return () => clearTimeout(timer);
  }, [value]);
  return settled;
}

/** A path with a query, in which what is empty is left out. */
export function address(path: string, query: Record<string, string | number | undefined>): string {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return search.size ? `${path}?${search}` : path;
}
