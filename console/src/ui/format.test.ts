import { expect, test } from "vitest";
import { duration, percent, size } from "./format";

test("sizes take the largest unit that fits", () => {
  expect([0, 1023, 1536, 2 ** 40].map(size)).toEqual(["0 B", "1023 B", "1.5 KiB", "1 TiB"]);
});

test("durations never show 60 of a unit", () => {
  expect([0.25, 9.99, 179.7, 3599.9].map(duration)).toEqual([
    "0.3 s",
    "10 s",
    "3 min 0 s",
    "1 h 0 min",
  ]);
});

test("nearly done is not shown as done", () => {
  expect([percent(999, 1000), percent(0, 0), percent(3, 3)]).toEqual(["99%", "0%", "100%"]);
});
