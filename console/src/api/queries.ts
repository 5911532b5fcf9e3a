import { QueryCache, QueryClient, useQuery } from "@tanstack/react-query";
import { ApiError, data, type Reply } from "./client";

export const CALLER = ["caller"];

export interface Page<T> {
  items: T[];
  next_cursor: string | null;
}

export function isPassing(error: unknown): boolean {
  return error instanceof ApiError && error.isPassing;
}

export const queries: QueryClient = new QueryClient({
  queryCache: new QueryCache({
    onError(error) {
      if (error instanceof ApiError && error.status === 401) queries.setQueryData(CALLER, null);
    },
  }),
  defaultOptions: {
    // The API may well be reachable on a network that the browser calls offline.
    mutations: { networkMode: "always" },
    queries: {
      networkMode: "always",
      retry: (count, error) => count < 2 && isPassing(error),
    },
  },
});

/** `every` gives the seconds between reads, for progress, which no event announces. */
export function useApi<T>(
  key: unknown[],
  read: () => Reply<T>,
  every?: (value: T) => number | false,
) {
  return useQuery({
    queryKey: key,
    queryFn: () => data(read()),
    refetchInterval: ({ state }) =>
      state.data !== undefined &&
      (!state.error || isPassing(state.error)) &&
      1000 * (every?.(state.data) || 0),
  });
}

/** Joins all pages of a list that is known to be short. */
export async function whole<T>(
  read: (query: { limit: number; cursor: string }) => Reply<Page<T>>,
): Reply<T[]> {
  const items: T[] = [];
  for (let cursor: string | null = ""; cursor !== null;) {
    const page: Page<T> = await data(read({ limit: 500, cursor }));
    items.push(...page.items);
    cursor = page.next_cursor;
  }
  return { data: items };
}

let signedOut = false;

/** Reads anew whatever is on the screen. */
export function refresh(): void {
  if (!signedOut) void queries.invalidateQueries();
}

/** The session has ended. Loading the page anew forgets all that it has read. */
export function leave(): void {
  signedOut = true;
  location.assign("/login");
}
