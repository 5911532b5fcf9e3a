import { useState } from "react";
import { count, percent, rate } from "../../ui/format";
import { Empty } from "../../ui/page";
import { runsOf, type Sample, scaleOf, type Span, spansOf } from "./qos-spans";

const HEIGHT = 100;
const CLOCK = new Intl.DateTimeFormat(undefined, { timeStyle: "medium" });

/** Delivered against promised. The caption gives the last sample, or the one under the pointer. */
export function QosChart({ name, samples }: { name: string; samples: Sample[] }) {
  const [pointed, setPointed] = useState<Span>();
  const spans = spansOf(samples);
  const [first, last, top] = [spans[0], spans.at(-1), scaleOf(samples)];
  if (!first || !last) return <Empty>Its host has measured nothing in this time.</Empty>;
  if (!top) return <Empty>It was idle, and was promised nothing.</Empty>;
  const [left, width] = [first.from, last.to - first.from];
  const shown = pointed ?? last;
  const breaches = runsOf(spans, ({ breached }) => breached);

  /** Steps at the height that `value` gives, wherever that is on the scale. */
  function steps(value: (span: Span) => number | null, filled = false): string {
    const runs = runsOf(spans, (span) => (value(span) ?? Infinity) <= top);
    const paths = runs.map((run) => {
      const corners = run.flatMap((span) => {
        const y = HEIGHT * (1 - (value(span) ?? 0) / top);
        return [`${span.from - left} ${y}`, `${span.to - left} ${y}`];
      });
      return `M${corners.join(" ")}${filled ? `V${HEIGHT}H${(run[0]?.from ?? left) - left}z` : ""}`;
    });
    return paths.join("");
  }

  return (
    <figure className="chart qos">
      <figcaption>
        <ul className="legend">
          <li className="delivered">
            Delivered <strong>{rate(shown.bytes_per_second)}</strong>
          </li>
          <li className="promised">
            Guaranteed <strong>{rate(shown.guarantee_bytes_per_second)}</strong>
          </li>
          {shown.limit_bytes_per_second !== null && (
            <li className="limit">
              Limit <strong>{rate(shown.limit_bytes_per_second)}</strong>
            </li>
          )}
          <li className="breach">
            Breaches <strong>{breaches.length}</strong>
          </li>
        </ul>
        <small>
          {CLOCK.format(1000 * shown.to)}, busy {percent(shown.busy_share, 1)}
          {shown.breached && ", breached"}
        </small>
      </figcaption>
      <div className="scale" aria-hidden>
        <span>{rate(top)}</span>
        <span>{rate(top / 2)}</span>
        <span>0</span>
      </div>
      <svg
        role="img"
        aria-label={`What ${name} got: ${count(spans.length, "sample")}, of which ${breaches.flat().length} breached`}
        viewBox={`0 0 ${width} ${HEIGHT}`}
        preserveAspectRatio="none"
        onPointerLeave={() => setPointed(undefined)}
        onPointerMove={({ clientX, currentTarget }) => {
          const box = currentTarget.getBoundingClientRect();
          const time = left + ((clientX - box.left) / box.width) * width;
          setPointed(spans.find(({ to }) => time <= to));
        }}
      >
        <path className="grid" d={[0, 0.5, 1].map((y) => `M0 ${y * HEIGHT}H${width}`).join("")} />
        <path className="breach" d={steps((span) => (span.breached ? top : null), true)} />
        <path className="area" d={steps((span) => span.bytes_per_second, true)} />
        <path className="line" d={steps((span) => span.bytes_per_second)} />
        <path className="line limit" d={steps((span) => span.limit_bytes_per_second)} />
        <path
          className="line promised"
          d={steps((span) => span.guarantee_bytes_per_second || null)}
        />
        {pointed && (
          <path className="pointer" d={`M${(pointed.from + pointed.to) / 2 - left} 0V${HEIGHT}`} />
        )}
      </svg>
      <div className="axis" aria-hidden>
        <span>{CLOCK.format(1000 * left)}</span>
        <span>{CLOCK.format(1000 * last.to)}</span>
      </div>
    </figure>
  );
}
