import { expect, test } from "vitest";
import { kinOf, layOut, type Member } from "./graph-layout";

function member(id: string, version: number, source_id?: string, source_version?: number): Member {
  return { id, version, source_id: source_id ?? null, source_version: source_version ?? null };
}

const FAMILY = [
  member("base", 9),
  member("early", 7, "base", 2),
  member("grandchild", 5, "early", 4),
  member("late", 9, "base", 8),
  member("orphan", 4, "deleted", 3),
];

const ids = (members: Member[]) => members.map(({ id }) => id).join(" ");

test("each branch follows its source, and the nearest kin are kept", () => {
  expect(ids(kinOf(FAMILY, "base", 9))).toBe("base late early grandchild orphan");
  expect(ids(kinOf(FAMILY, "grandchild", 3))).toBe("base early grandchild");
  expect(ids(kinOf(FAMILY, "orphan", 1))).toBe("orphan");
});

test("every edge leads to the right, and only versions that matter are stops", () => {
  const parents = [
    { branch_id: "base", number: 4 },
    { branch_id: "early", number: 6 },
  ];
  const merge = { branch_id: "base", number: 5, parents, conflict_count: 2 };
  const { stops, edges } = layOut(FAMILY, [merge]);
  const numbers = FAMILY.map((_, index) =>
    stops.filter(({ lane }) => lane === index).map(({ number }) => number),
  );
  expect(numbers).toEqual([[1, 2, 5, 8, 9], [3, 4, 6, 7], [5], [9], [4]]);
  expect(edges.filter(({ from, to }) => from.column >= to.column)).toEqual([]);
  expect(edges.filter(({ kind }) => kind === "fork")).toHaveLength(3);
  expect(edges.filter(({ kind }) => kind === "merge")).toMatchObject([
    { from: { lane: 1, number: 6 }, to: { lane: 0, number: 5, conflicts: 2 } },
  ]);
});
