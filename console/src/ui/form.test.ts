import { expect, test } from "vitest";
import { ApiError } from "../api/client";
import { Entries, place } from "./form";

function refusal(...fields: string[]) {
  const errors = fields.map((field) => ({ field, message: `Bad ${field}.` }));
  return new ApiError(422, { detail: "All of it.", errors });
}

test("a fault stands by its field, and nowhere else", () => {
  expect(place(refusal("tags.1"), ["tag", "tags"])).toEqual([{ tags: "Bad tags.1." }, ""]);
});

test("a fault without a field is not lost", () => {
  expect(place(refusal("name", "project"), ["name"])[1]).toBe("All of it.");
  expect(place(new Error("Away."), ["name"])).toEqual([{}, "Away."]);
});

test("an edit holds only what was changed", () => {
  const [before, after] = [new FormData(), new FormData()];
  for (const form of [before, after]) form.set("tags", "a,b");
  before.set("rate", "5");
  after.set("protected", "on");
  const body = new Entries(after, before).edited((form) => ({
    tags: form.list("tags"),
    rate: form.number("rate") ?? null,
    protected: form.flag("protected"),
  }));
  expect(body).toEqual({ rate: null, protected: true });
});
