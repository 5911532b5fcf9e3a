import type { Schemas } from "../../api/client";

type Ports = Pick<Schemas["FirewallRule"], "first_port" | "last_port">;

const LAST = 65535;

/** `80`, `80-89`, or nothing for all. */
export function textOfPorts({ first_port = 0, last_port = LAST }: Ports): string {
  if (first_port === 0 && last_port === LAST) return "";
  return first_port === last_port ? `${first_port}` : `${first_port}-${last_port}`;
}

export function portsOfText(text: string): Ports {
  if (!text) return { first_port: 0, last_port: LAST };
  const [, first, last = first] = /^(\d+)(?: *- *(\d+))?$/.exec(text) ?? [];
  if (!first) throw new Error(`“${text}” is not a port, or a range such as 80-89.`);
  return { first_port: Number(first), last_port: Number(last) };
}
