import { useState } from "react";

export interface Point {
  x: number;
  y: number;
  label: string;
}

interface ChartProps {
  title: string;
  points: Point[];
  format: (y: number) => string;
  empty: string;
  /** Without it the points are joined, as suits a quantity that is always there. */
  shape?: "bars" | "stems";
  /** A level that the series should stay under, drawn as a dashed line. */
  bound?: number;
}

const HEIGHT = 100;

/** One series from zero up. The caption gives the last value, or the one under the pointer. */
export function Chart({ title, points, format, empty, shape, bound }: ChartProps) {
  const [pointed, setPointed] = useState<Point>();
  const [first, last] = [points[0], points.at(-1)];
  const highest = Math.max(0, ...points.map((point) => point.y));
  const top = Math.max(highest, bound ?? 0);
  if (!first || !last || !highest) {
    return (
      <figure className="chart">
        <figcaption className="caption">{title}</figcaption>
        <p className="empty">{empty}</p>
      </figure>
    );
  }
  const margin = shape === "bars" || first === last ? 0.5 : 0;
  const [left, width] = [first.x - margin, last.x - first.x + 2 * margin];
  const placed = points.map(({ x, y }) => [x - left, HEIGHT * (1 - y / top)] as const);
  const shown = pointed ?? points.findLast((point) => !shape || point.y) ?? last;
  return (
    <figure className="chart">
      <figcaption>
        <span className="caption">{bound ? `${title}, bound ${format(bound)}` : title}</span>
        <span>
          <strong>{shown.y || !shape ? format(shown.y) : "none"}</strong>{" "}
          <small>{shown.label}</small>
        </span>
      </figcaption>
      <div className="scale" aria-hidden>
        <span>{format(top)}</span>
        <span>{format(top / 2)}</span>
        <span>0</span>
      </div>
      <svg
        role="img"
        aria-label={`${title}: at most ${format(highest)}`}
        viewBox={`0 0 ${width} ${HEIGHT}`}
        preserveAspectRatio="none"
        onPointerLeave={() => setPointed(undefined)}
        onPointerMove={({ clientX, currentTarget }) => {
          const box = currentTarget.getBoundingClientRect();
          const x = left + ((clientX - box.left) / box.width) * width;
          setPointed(points.reduce((a, b) => (Math.abs(a.x - x) <= Math.abs(b.x - x) ? a : b)));
        }}
      >
        <path className="grid" d={[0, 0.5, 1].map((y) => `M0 ${y * HEIGHT}H${width}`).join("")} />
        {shape === "bars" ? (
          <path d={placed.map(([x, y]) => `M${x - 0.35} ${y}h.7V${HEIGHT}h-.7z`).join("")} />
        ) : shape === "stems" ? (
          <path className="stems" d={placed.map(([x, y]) => `M${x} ${y}V${HEIGHT}`).join("")} />
        ) : (
          <>
            <path className="area" d={`M0 ${HEIGHT}L${placed.join(" ")}V${HEIGHT}z`} />
            <path className="line" d={`M${placed.join(" ")}`} />
          </>
        )}
        {bound && <path className="bound" d={`M0 ${HEIGHT * (1 - bound / top)}H${width}`} />}
        {pointed && <path className="pointer" d={`M${pointed.x - left} 0V${HEIGHT}`} />}
      </svg>
      <div className="axis" aria-hidden>
        <span>{first.label}</span>
        <span>{last.label}</span>
      </div>
    </figure>
  );
}
