import { type ReactNode, useState } from "react";
import { percent } from "./format";

const TONES = {
  good: "running available bare-metal done finished healthy ok create connected enabled encrypted trusted serving ready",
  bad: "failed refused unavailable disabled untrusted unreachable troubled unhealthy",
  warn: "maintenance paused rescued update",
  calm: "in-use public shared",
};

export function toneOf(state: string): string {
  const listed = Object.entries(TONES).find(([, states]) => states.split(" ").includes(state));
  return listed?.[0] ?? (/ing(-back)?$/.test(state) && state !== "waiting" ? "busy" : "plain");
}

export function State({ value, tone }: { value: string; tone?: keyof typeof TONES }) {
  return <span className={`badge ${tone ?? toneOf(value)}`}>{value.replaceAll("-", " ")}</span>;
}

export function orDash(value: ReactNode): ReactNode {
  return value || value === 0 ? value : <span className="muted">–</span>;
}

const TIME = new Intl.DateTimeFormat(undefined, { dateStyle: "medium", timeStyle: "medium" });

export function When({ at }: { at: string | null }) {
  return orDash(at && <time dateTime={at}>{TIME.format(new Date(at))}</time>);
}

/** As much of a SHA-256 as the API's messages give. */
export function Digest({ value }: { value: string }) {
  return <code title={value}>{value.slice(0, 12)}</code>;
}

export function Facts({ facts }: { facts: Record<string, ReactNode> }) {
  return (
    <dl className="facts">
      {Object.entries(facts).map(([name, value]) => (
        <div key={name}>
          <dt>{name}</dt>
          <dd>{orDash(value)}</dd>
        </div>
      ))}
    </dl>
  );
}

export function Numbers({ numbers }: { numbers: Record<string, ReactNode> }) {
  return (
    <dl className="numbers">
      {Object.entries(numbers).map(([name, value]) => (
        <div key={name}>
          <dt className="caption">{name}</dt>
          <dd>{orDash(value)}</dd>
        </div>
      ))}
    </dl>
  );
}

export function Progress({ label, done, total }: { label: string; done: number; total: number }) {
  return (
    <span className="progress">
      <progress aria-label={label} value={done} max={total || 1} /> {percent(done, total)}
    </span>
  );
}

export function Copyable({ text }: { text: string }) {
  const [copied, setCopied] = useState("");
  return (
    <span className="copyable">
      <code>{text}</code>
      {window.isSecureContext && (
        <button
          type="button"
          onClick={() => void navigator.clipboard.writeText(text).then(() => setCopied(text))}
        >
          {copied === text ? "Copied" : "Copy"}
        </button>
      )}
    </span>
  );
}

export function Secret({ text }: { text: string }) {
  return (
    <>
      <p>Copy it now. It is shown only this once.</p>
      <Copyable text={text} />
    </>
  );
}
