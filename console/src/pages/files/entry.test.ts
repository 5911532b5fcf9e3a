import { expect, test } from "vitest";
import { modeOf, nameOf, parentOf, trailTo, within } from "./entry";

test("a mode reads as in ls", () => {
  expect(modeOf({ kind: "file", mode: 0o640 })).toBe("-rw-r-----");
  expect(modeOf({ kind: "file", mode: 0o6745 })).toBe("-rwsr-Sr-x");
  expect(modeOf({ kind: "directory", mode: 0o1777 })).toBe("drwxrwxrwt");
});

test("a path comes apart and together again", () => {
  for (const path of ["/etc", "/etc/a b/?#%"]) {
    expect(within(parentOf(path), nameOf(path))).toBe(path);
  }
  expect(trailTo("/")).toEqual(["/"]);
  expect(trailTo("/etc/ssh")).toEqual(["/", "/etc", "/etc/ssh"]);
});
