import type { Schemas } from "../../api/client";

/** The extended attribute by which a file service's policy judges a file. */
const LABEL = "trusted.falsework.label";

/** Its own, and not one that it has from a directory above it. */
export function labelOf({ xattrs }: Schemas["FileDetailOut"]): string {
  const bytes = Uint8Array.from(atob(xattrs[LABEL] ?? ""), (byte) => byte.charCodeAt(0));
  return new TextDecoder().decode(bytes);
}

/** For a label in ASCII. An empty one removes it. */
export function labelling(path: string, label: string): Schemas["FileEdit"] {
  return { op: "set", path, xattrs: { [LABEL]: label ? btoa(label) : null } };
}
