import { expect, test } from "vitest";
import { mapsOf } from "./map-layout";

function service(host: string, ...names: string[]) {
  return {
    host,
    clients: names.map((name) => ({ instance: name, instance_id: name, connected: true })),
  };
}

test("a client of two services is drawn once, between those of each alone", () => {
  const maps = mapsOf([service("b", "both", "one"), service("a"), service("b", "both", "two")]);
  expect(maps.map(({ host }) => host)).toEqual(["a", "b"]);
  const drawn = maps[1]?.clients.map(({ name, links }) => [name, links.map((it) => it.service)]);
  expect(drawn).toEqual([
    ["one", [0]],
    ["both", [0, 1]],
    ["two", [1]],
  ]);
});
