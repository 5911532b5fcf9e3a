import { expect, test } from "vitest";
import { instancePhaseValues } from "../../api/schema";
import { routeOf, timeOf } from "./phases";

const at = (seconds: number) => new Date(seconds * 1000).toISOString();
const requested = { phase: "initializing", began_at: at(0) } as const;
const plain = routeOf({ phase: "streaming", encrypted: false, method: "stream" });

test("a phase that is over gives its length, and the present one its age", () => {
  const phases = [requested, { phase: "streaming", began_at: at(20) } as const];
  const times = plain.map((phase) => timeOf(phase, phases, 50_000));
  expect(times).toEqual(["20 s", "30 s so far", "", ""]);
  expect(timeOf("streaming", phases, null)).toBe("halted");
});

test("an image that was written whole passes two phases by", () => {
  const phases = [requested, { phase: "bare-metal", began_at: at(90) } as const];
  const times = plain.map((phase) => timeOf(phase, phases, null));
  expect(times).toEqual(["90 s", "not needed", "not needed", "after 90 s"]);
});

test("whatever the instance, its route holds its present phase", () => {
  for (const phase of instancePhaseValues) {
    for (const method of ["stream", "adopted", null] as const) {
      for (const encrypted of [true, false]) {
        expect(routeOf({ phase, method, encrypted })).toContain(phase);
      }
    }
  }
});

test("an encrypted disk is at rest, and tells how long it took", () => {
  const phases: Parameters<typeof timeOf>[1] = [
    { phase: "encrypting", began_at: at(500) },
    { phase: "encrypted", began_at: at(560) },
  ];
  const route = routeOf({ phase: "encrypted", encrypted: true, method: "adopted" });
  expect(route.map((phase) => timeOf(phase, phases, null))).toEqual(["60 s", "after 60 s"]);
});
