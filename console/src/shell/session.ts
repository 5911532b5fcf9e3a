import { createContext, useContext } from "react";
import type { Schemas } from "../api/client";
import { roleValues } from "../api/schema";

export interface Session {
  caller: Schemas["CallerOut"];
  /** The project that lists are narrowed to. Only an operator can have none. */
  project: string | undefined;
  /** The project that new things go into. */
  home: string;
  /** What no project owns (`null`) is the operators'. */
  can: (role: Schemas["Role"], project?: string | null) => boolean;
}

export function sessionOf(caller: Schemas["CallerOut"], chosen: string): Session {
  const own = caller.projects.find(({ name }) => name === chosen) ?? caller.projects[0];
  const project = caller.operator ? chosen || undefined : own?.name;
  const home = project ?? "default";
  function can(role: Schemas["Role"], where: string | null = home) {
    const held = caller.projects.find(({ name }) => name === where)?.role;
    return caller.operator || (!!held && roleValues.indexOf(held) >= roleValues.indexOf(role));
  }
  return { caller, project, home, can };
}

export const SessionContext = createContext<Session | null>(null);

export function useSession(): Session {
  return useContext(SessionContext) as Session;
}
