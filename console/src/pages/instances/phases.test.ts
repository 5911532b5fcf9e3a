import { expect, test } from "vitest";
import { instancePhaseValues } from "../../api/schema";
import { timeOf } from "./phases";

const at = (seconds: number) => new Date(seconds * 1000).toISOString();
const requested = { phase: "initializing", began_at: at(0) } as const;

test("a phase that is over gives its length, and the present one its age", () => {
  const phases = [requested, { phase: "streaming", began_at: at(20) } as const];
  const times = instancePhaseValues.map((phase) => timeOf(phase, phases, 50_000));
  expect(times).toEqual(["20 s", "30 s so far", "", ""]);
  expect(timeOf("streaming", phases, null)).toBe("halted");
});

test("an image that was written whole passes two phases by", () => {
  const phases = [requested, { phase: "bare-metal", began_at: at(90) } as const];
  const times = instancePhaseValues.map((phase) => timeOf(phase, phases, null));
  expect(times).toEqual(["90 s", "not needed", "not needed", "after 90 s"]);
});
