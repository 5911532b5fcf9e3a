import type { Schemas } from "../../api/client";

/** What a file in a branch and one in a disk image both tell of themselves. */
export type Entry = Pick<
  Schemas["FileOut"],
  "path" | "kind" | "size_bytes" | "mode" | "uid" | "gid" | "mtime" | "target"
>;

const KIND_LETTERS: Record<Entry["kind"], string> = {
  file: "-",
  directory: "d",
  symlink: "l",
  "character-device": "c",
  "block-device": "b",
  fifo: "p",
  socket: "s",
};

/** As `ls -l` writes it. */
export function modeOf({ kind, mode }: Pick<Entry, "kind" | "mode">): string {
  const triples = ["s", "s", "t"].map((letter, index) => {
    const bits = mode >> (6 - 3 * index);
    const last = mode & (0o4000 >> index) ? letter.toUpperCase() + letter : "-x";
    return `${bits & 4 ? "r" : "-"}${bits & 2 ? "w" : "-"}${last[bits & 1]}`;
  });
  return KIND_LETTERS[kind] + triples.join("");
}

export function nameOf(path: string): string {
  return path.slice(path.lastIndexOf("/") + 1) || "/";
}

export function parentOf(path: string): string {
  return path.slice(0, path.lastIndexOf("/")) || "/";
}

export function within(directory: string, name: string): string {
  return `${directory.replace(/\/$/, "")}/${name}`;
}

/** The root, each directory on the way down, and the path itself. */
export function trailTo(path: string): string[] {
  const names = path.split("/").filter(Boolean);
  return ["/", ...names.map((_, index) => `/${names.slice(0, index + 1).join("/")}`)];
}
