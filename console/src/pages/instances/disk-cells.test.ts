import { expect, test } from "vitest";
import { changed, fullness, outlines } from "./disk-cells";

test("each cell is drawn in its place, as high as it is full", () => {
  const { paths, viewBox } = outlines({ map: "d....b", map_fill: "900007" }, 4);
  expect(Object.keys(paths)).toEqual(["d", "b"]);
  expect(paths.d).toBe("M0 8.4h8.4v-8.4h-8.4z");
  expect(paths.b).toMatch(/^M10 18.4h8.4v-6.8/);
  expect(viewBox).toBe("0 0 40 20");
});

test("only a full cell looks full", () => {
  expect([fullness("0"), fullness("9")]).toEqual([0, 1]);
  expect(fullness("8")).toBeLessThan(1);
});

test("a write of the guest's shows in a cell that is otherwise empty", () => {
  expect(Object.keys(outlines({ map: "g.", map_fill: "00" }, 2).paths)).toEqual(["g"]);
});

test("a cell has changed if its source has, or its fill", () => {
  const [before, after] = [
    { map: "bb..", map_fill: "9910" },
    { map: "bg..", map_fill: "9920" },
  ];
  expect(changed(before, after)).toEqual([1, 2]);
});
