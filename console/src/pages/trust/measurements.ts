import type { Schemas } from "../../api/client";

export type Measurement = Schemas["Measurement"];
type Group = Pick<Schemas["ApprovalIn"], "node" | "zone" | "rack" | "tag">;

/** As much of a digest as a node's reason quotes. */
export function short(digest: string): string {
  return digest.slice(0, 16);
}

/** A binary that is not approved is no firmware, so only the reason names it. */
export function differs(
  event: Measurement,
  { unapproved, reason }: Pick<Schemas["NodeTrustOut"], "unapproved" | "reason">,
): boolean {
  if (!unapproved.length) return reason.includes(`PCR ${event.pcr}, ${short(event.digest)}`);
  return unapproved.some(({ pcr, digest }) => pcr === event.pcr && digest === event.digest);
}

export function groupOf(approval: Group): string {
  const given = (["node", "zone", "rack", "tag"] as const).filter((name) => approval[name]);
  return given.map((name) => `${name} ${approval[name]}`).join(", ") || "all nodes";
}
