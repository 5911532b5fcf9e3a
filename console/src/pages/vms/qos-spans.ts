import type { Schemas } from "../../api/client";

export type Sample = Schemas["QosSampleOut"];

/** A sample, and the seconds since the epoch that it covers. */
export interface Span extends Sample {
  from: number;
  to: number;
}

/** A host measures by its own clock, so neighbours may miss each other by this much. */
const SLACK_SECONDS = 2;

export function spansOf(samples: Sample[]): Span[] {
  let last = -Infinity;
  return samples.map((sample) => {
    const to = Date.parse(sample.ended_at) / 1000;
    const from = to - sample.seconds < last + SLACK_SECONDS ? last : to - sample.seconds;
    last = to;
    return { ...sample, from, to };
  });
}

/** The stretches in which one span that passes the test follows another without a gap. */
export function runsOf(spans: Span[], test: (span: Span) => boolean): Span[][] {
  const runs: Span[][] = [];
  for (const span of spans.filter(test)) {
    const run = runs.at(-1);
    if (run?.at(-1)?.to === span.from) run.push(span);
    else runs.push([span]);
  }
  return runs;
}

/** A limit far above all else is left off the scale, which it would flatten. */
export function scaleOf(samples: Sample[]): number {
  const rates = samples.flatMap((one) => [one.bytes_per_second, one.guarantee_bytes_per_second]);
  const top = Math.max(0, ...rates);
  const limits = samples.map((one) => one.limit_bytes_per_second ?? 0);
  return Math.max(top, ...limits.filter((limit) => limit <= 2 * top));
}
