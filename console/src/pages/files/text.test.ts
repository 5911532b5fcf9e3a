import { expect, test } from "vitest";
import { readingOf } from "./text";

test("only short UTF-8 without a NUL is text", () => {
  expect(readingOf(new TextEncoder().encode("\ufeffé\n"))).toEqual({ text: "\ufeffé\n" });
  for (const content of [[0xff], [65, 0], new Array<number>(2 ** 18 + 1).fill(65)]) {
    expect(readingOf(Uint8Array.from(content))).toHaveProperty("obstacle");
  }
});
