import { structuredPatch } from "diff";
import { useMemo } from "react";
import { Empty, Loaded } from "../../ui/page";
import { type Reading, useReadings } from "./text";

/** The comparison runs on the page's own thread, and its time grows with the square of this. */
const MOST_CHANGED_LINES = 2000;

export function Content({ url }: { url: string }) {
  return (
    <Loaded query={useReadings(url)}>
      {([reading]) =>
        reading && "obstacle" in reading ? (
          <Empty>{reading.obstacle} Download it to read it.</Empty>
        ) : reading?.text ? (
          <pre className="text" tabIndex={0}>
            {reading.text}
          </pre>
        ) : (
          <Empty>This file is empty.</Empty>
        )
      }
    </Loaded>
  );
}

/** Each side is the URL of a file's content, if that side has the file. */
export function TextDiff({ before, after }: { before?: string; after?: string }) {
  return <Loaded query={useReadings(before, after)}>{(sides) => <Hunks sides={sides} />}</Loaded>;
}

function compare(sides: Reading[]) {
  const texts = [];
  for (const side of sides) {
    if ("obstacle" in side) return `${side.obstacle} Its lines are not compared.`;
    texts.push(side.text);
  }
  const [before = "", after = ""] = texts;
  if (before === after) return before ? "Its content is the same." : "It is empty.";
  const options = { context: 3, maxEditLength: MOST_CHANGED_LINES };
  const patch = structuredPatch("", "", before, after, undefined, undefined, options);
  return patch?.hunks ?? `More than ${MOST_CHANGED_LINES.toLocaleString("en")} lines differ.`;
}

function Hunks({ sides }: { sides: Reading[] }) {
  const hunks = useMemo(() => compare(sides), [sides]);
  if (typeof hunks === "string") return <p className="muted">{hunks}</p>;
  const lines = hunks.flatMap(({ oldStart, oldLines, newStart, newLines, lines }) => [
    `@@ -${oldStart},${oldLines} +${newStart},${newLines} @@`,
    ...lines,
  ]);
  return (
    <pre className="text diff" tabIndex={0}>
      {lines.map((line, index) => (
        <span key={index} data-mark={line[0]}>
          {line}
        </span>
      ))}
    </pre>
  );
}
