import { type PointerEvent, useState } from "react";
import type { Schemas } from "../../api/client";
import { percent, size } from "../../ui/format";
import { useNarrow } from "../../ui/narrow";
import { box, changed, outlines } from "./disk-cells";

type Progress = Schemas["FillProgressOut"];

const SOURCES = new Map([
  ["d", "Fetched on demand"],
  ["b", "Copied in the background"],
  ["g", "Written by the guest"],
  ["0", "Holes"],
  [".", "Still missing"],
]);

export function DiskMap({ progress }: { progress: Progress }) {
  const columns = useNarrow() ? 32 : 64;
  const [pointed, setPointed] = useState<number>();
  const fresh = useFreshCells(progress);
  const { blank, paths, viewBox } = outlines(progress, columns);
  const { map, filled_bytes, total_bytes } = progress;
  const rows = Math.ceil(map.length / columns);
  const offset = (cell: number) => size((total_bytes * cell) / map.length);

  function point({ clientX, clientY, currentTarget }: PointerEvent) {
    const { left, top, width, height } = currentTarget.getBoundingClientRect();
    const column = Math.floor(((clientX - left) / width) * columns);
    const cell = Math.floor(((clientY - top) / height) * rows) * columns + column;
    setPointed(cell >= 0 && cell < map.length ? cell : undefined);
  }

  return (
    <figure className="disk-map">
      <svg
        role="img"
        aria-label={`Map of the disk, ${percent(filled_bytes, total_bytes)} filled`}
        viewBox={viewBox}
        onPointerMove={point}
        onPointerLeave={() => setPointed(undefined)}
      >
        <path className="blank" d={blank} />
        {Object.entries(paths).map(([source, outline]) => (
          <path key={source} data-source={source} d={outline} />
        ))}
        <path
          key={progress.reported_at}
          className="fresh"
          d={fresh.map((cell) => box(cell, columns)).join("")}
        />
        {pointed !== undefined && <path className="pointed" d={box(pointed, columns)} />}
      </svg>
      <div className="axis">
        <span>0</span>
        <span>
          {pointed === undefined
            ? `${offset(1)} a cell`
            : `At ${offset(pointed)}: ${SOURCES.get(map.charAt(pointed))?.toLowerCase()}`}
        </span>
        <span>{size(total_bytes)}</span>
      </div>
      <Legend progress={progress} />
    </figure>
  );
}

/** The cells that the latest report changed. */
function useFreshCells(progress: Progress): number[] {
  const [[before, latest], setReports] = useState<[Progress, Progress]>([progress, progress]);
  if (progress.reported_at !== latest.reported_at) setReports([latest, progress]);
  return changed(before, latest);
}

function Legend({ progress }: { progress: Progress }) {
  const amounts: Record<string, string | false> = {
    d: size(progress.demand_bytes),
    b: size(progress.background_bytes),
    // The VMM counts only the writes that spared it a fetch.
    g: progress.guest_bytes > 0 && `${size(progress.guest_bytes)} unfetched`,
    ".": size(progress.total_bytes - progress.filled_bytes),
  };
  return (
    <figcaption>
      <ul className="legend">
        {[...SOURCES].map(([source, text]) => (
          <li key={source} data-source={source}>
            {text} <strong>{amounts[source]}</strong>
          </li>
        ))}
      </ul>
    </figcaption>
  );
}
