/** The geometry of the disk map. docs/disk-state.md says what a report's letters mean. */

export const PITCH = 10;
const SIDE = 8.4;

export interface Report {
  map: string;
  map_fill: string;
}

/** A report's digit is 0 for an empty cell, 9 for a full one, and else the eighths begun. */
export function fullness(digit = "9"): number {
  return digit === "9" ? 1 : Math.max(0, Number(digit) - 0.5) / 8;
}

/** The outline of the lowest `share` of a cell. */
export function box(index: number, columns: number, share = 1): string {
  const [x, top] = [(index % columns) * PITCH, Math.floor(index / columns) * PITCH];
  return `M${x} ${top + SIDE}h${SIDE}v${Math.round(-100 * SIDE * share) / 100}h${-SIDE}z`;
}

/** One SVG path for each source, so that a report changes five elements and not a thousand. */
export function outlines({ map, map_fill }: Report, columns: number) {
  const paths: Record<string, string> = {};
  let blank = "";
  [...map].forEach((letter, index) => {
    blank += box(index, columns);
    // The guest's and its demands' cells must show however little of them there is.
    const share = Math.max(fullness(map_fill[index]), "dg".includes(letter) ? 0.25 : 0);
    // A cell counts as missing until half of it is there, and says nothing of that half's source.
    if (share) paths[letter] = (paths[letter] ?? "") + box(index, columns, share);
  });
  const [width, height] = [columns, Math.ceil(map.length / columns)].map((n) => n * PITCH);
  return { blank, paths, viewBox: `0 0 ${width} ${height}` };
}

/** The cells in which two reports differ. */
export function changed(before: Report, after: Report): number[] {
  return [...after.map].flatMap((letter, index) =>
    letter === before.map[index] && after.map_fill[index] === before.map_fill[index] ? [] : [index],
  );
}
