import { expect, test } from "vitest";
import { Entries } from "../../ui/form";
import { requestOf } from "./instance-request";

function sent(fields: Record<string, string>): unknown {
  const form = new FormData();
  for (const [name, value] of Object.entries({ name: "web", kind: "metal", ...fields })) {
    form.set(name, value);
  }
  return JSON.parse(JSON.stringify(requestOf(new Entries(form))));
}

test("the pace of the copy is sent in the API's units", () => {
  expect(sent({ fill_bytes_per_second: "0.5", latency_bound_ms: "20" })).toMatchObject({
    fill_bytes_per_second: 512 * 1024,
    latency_bound_ms: 20,
  });
});

test("an empty latency bound is left out, since the API refuses one for a root view", () => {
  expect(sent({ view: "root", latency_bound_ms: "" })).not.toHaveProperty("latency_bound_ms");
});
