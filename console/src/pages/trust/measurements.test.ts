import { expect, test } from "vitest";
import { differs, groupOf } from "./measurements";

const event = { pcr: 4, digest: "ab".repeat(32) } as const;

test("a digest differs only in the PCR that it is not approved for", () => {
  const trust = { unapproved: [event], reason: "" };
  expect([differs(event, trust), differs({ ...event, pcr: 2 }, trust)]).toEqual([true, false]);
});

test("a changed binary is found by the reason", () => {
  const reason = "The binary that was booted is not an approved VMM: PCR 4, abababababababab (x).";
  expect(differs(event, { unapproved: [], reason })).toBe(true);
  expect(differs(event, { unapproved: [], reason: "" })).toBe(false);
});

test("a group is named by all of its conditions", () => {
  expect(groupOf({ node: null, zone: "east", rack: "", tag: "ssd" })).toBe("zone east, tag ssd");
  expect(groupOf({ node: null, zone: "" })).toBe("all nodes");
});
