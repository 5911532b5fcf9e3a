import { expect, test } from "vitest";
import { sessionOf } from "./session";

const nobody = { user: "ada", token_id: null, csrf_token: null, expires_at: null, projects: [] };

test("a role in one project gives nothing in another", () => {
  const projects = [
    { id: "1", name: "web", role: "admin" as const },
    { id: "2", name: "db", role: "viewer" as const },
  ];
  const { home, can } = sessionOf({ ...nobody, operator: false, projects }, "since left");
  expect(home).toBe("web");
  expect([can("member"), can("member", "db"), can("viewer", null)]).toEqual([true, false, false]);
  expect(can("operator")).toBe(false);
});

test("an operator sees all projects, and creates in the default one", () => {
  const { project, home } = sessionOf({ ...nobody, operator: true }, "");
  expect([project, home]).toEqual([undefined, "default"]);
});
