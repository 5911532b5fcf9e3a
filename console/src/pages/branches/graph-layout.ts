import type { Branch, Version } from "./branch";

export type Member = Pick<Branch, "id" | "source_id" | "source_version" | "version">;
export type Merge = Pick<Version, "branch_id" | "number" | "parents" | "conflict_count">;

/** A version at which something begins, ends, parts or meets. */
export interface Stop {
  lane: number;
  number: number;
  column: number;
  conflicts: number;
}

export interface Edge {
  kind: "step" | "leap" | "fork" | "merge";
  from: Stop;
  to: Stop;
}

/** At most so many of the family: the nearest kin of one, and each beneath its source. */
export function kinOf<T extends Member>(family: T[], id: string, most: number): T[] {
  const near = new Set(family.filter((member) => member.id === id));
  // A set's loop also visits what is added meanwhile, which makes this a breadth-first search.
  for (const one of near) {
    const source = family.filter((other) => other.id === one.source_id);
    for (const other of [...source, ...family.filter((other) => other.source_id === one.id)]) {
      if (near.size < most) near.add(other);
    }
  }
  // The rest are kin only through a branch that is deleted or hidden.
  for (const other of family) if (near.size < most) near.add(other);
  const chosen = family.filter((member) => near.has(member));
  // With the latest fork next to its source, no fork's line crosses another's lane.
  chosen.sort((one, other) => (other.source_version ?? 0) - (one.source_version ?? 0));
  const descent = (one: T): T[] => [
    one,
    ...chosen.filter((other) => other.source_id === one.id).flatMap(descent),
  ];
  const roots = chosen.filter((one) => !chosen.some((other) => other.id === one.source_id));
  return roots.reverse().flatMap(descent);
}

/** A lane for each member. Every stop lies to the right of all that lead to it. */
export function layOut(members: Member[], merges: Merge[]): { stops: Stop[]; edges: Edge[] } {
  const lanes = new Map(members.map(({ id }, lane) => [id, lane]));
  const known = new Map<string, Stop>();
  const edges: Edge[] = [];

  function stop(id: string | null, number: number): Stop | undefined {
    const lane = lanes.get(id ?? "");
    if (lane === undefined) return undefined;
    const key = `${lane} ${number}`;
    if (!known.has(key)) known.set(key, { lane, number, column: 0, conflicts: 0 });
    return known.get(key);
  }

  function join(kind: Edge["kind"], from?: Stop, to?: Stop) {
    if (from && to) edges.push({ kind, from, to });
  }

  for (const { id, source_id, source_version, version } of members) {
    join("fork", stop(source_id, source_version ?? 0), stop(id, (source_version ?? 0) + 1));
    stop(id, version);
  }
  for (const { branch_id, number, parents, conflict_count } of merges) {
    const [, brought] = parents;
    const merge = stop(branch_id, number);
    if (merge) merge.conflicts = conflict_count;
    if (merge && brought) join("merge", stop(brought.branch_id, brought.number), merge);
  }
  const stops = [...known.values()].sort((a, b) => a.lane - b.lane || a.number - b.number);
  stops.forEach((to, index) => {
    const from = stops[index - 1];
    if (from?.lane === to.lane) join(to.number - from.number > 1 ? "leap" : "step", from, to);
  });
  // History has no cycle, so this ends.
  for (let moved = true; moved;) {
    moved = false;
    for (const { from, to } of edges) {
      if (to.column <= from.column) [to.column, moved] = [from.column + 1, true];
    }
  }
  return { stops, edges };
}
