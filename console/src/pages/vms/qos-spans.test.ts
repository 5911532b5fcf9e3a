import { expect, test } from "vitest";
import { runsOf, type Sample, scaleOf, spansOf } from "./qos-spans";

function sample(end: number, rest: Partial<Sample> = {}): Sample {
  return {
    ended_at: new Date(1000 * end).toISOString(),
    seconds: 5,
    bytes_per_second: 100,
    busy_share: 1,
    guarantee_bytes_per_second: 0,
    limit_bytes_per_second: null,
    breached: false,
    ...rest,
  };
}

test("samples that nearly meet are joined, and a silence stays a gap", () => {
  const spans = spansOf([sample(10), sample(15.5), sample(20), sample(60)]);
  expect(spans.map(({ from }) => from)).toEqual([5, 10, 15.5, 55]);
});

test("a breach ends with a sample that is kept, or with a silence", () => {
  const ends = [5, 10, 15, 20, 60];
  const spans = spansOf(ends.map((end) => sample(end, { breached: end !== 15 })));
  const breaches = runsOf(spans, ({ breached }) => breached);
  expect(breaches.map((run) => run.map(({ to }) => to))).toEqual([[5, 10], [20], [60]]);
});

test("the scale holds the guarantee and a near limit, but not a far one", () => {
  expect(scaleOf([sample(5, { guarantee_bytes_per_second: 300 })])).toBe(300);
  expect(scaleOf([sample(5, { limit_bytes_per_second: 150 })])).toBe(150);
  expect(scaleOf([sample(5, { limit_bytes_per_second: 9000 })])).toBe(100);
});
