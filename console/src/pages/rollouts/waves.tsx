import { Link } from "wouter";
import type { Schemas } from "../../api/client";
import { count, duration, secondsBetween } from "../../ui/format";
import { Card } from "../../ui/page";
import { Table } from "../../ui/table";
import { State, toneOf } from "../../ui/values";

type Target = Schemas["RolloutTargetOut"];

/** A rollout may hold 10,000 instances, and a wave may hold one of them or all. */
const MOST_WAVES = 30;
const MOST_ROWS = 100;
const RISING_URGENCY = ["converting", "checking", "restarting", "reinstalling", "failed"];

interface WavesProps {
  targets: Target[];
  hasCanary: boolean;
  /** The wave in hand. A preview has none. */
  present?: number;
}

export function Waves({ targets, hasCanary, present }: WavesProps) {
  const isPreview = present === undefined;
  const waves = new Map<number | null, Target[]>();
  for (const target of targets) {
    if (!waves.get(target.wave)?.push(target)) waves.set(target.wave, [target]);
  }
  const numbers = [...waves.keys()].filter((wave) => wave !== null).sort((a, b) => a - b);
  const first = Math.max(0, Math.min((present ?? 1) - MOST_WAVES / 2, numbers.length - MOST_WAVES));
  const shown = numbers.slice(first, first + MOST_WAVES);
  const failedElsewhere = targets.filter(
    ({ wave, state }) => state === "failed" && wave !== null && !shown.includes(wave),
  );
  return (
    <>
      <Wave title="Failed in other waves" targets={failedElsewhere} />
      {shown.map((wave) => (
        <Wave
          key={wave}
          title={hasCanary && wave === 1 ? "Wave 1, the canary" : `Wave ${wave}`}
          targets={waves.get(wave)}
          isPreview={isPreview}
        />
      ))}
      {shown.length < numbers.length && (
        <p className="muted">
          These are {shown.length} of {count(numbers.length, "wave")}.
        </p>
      )}
      <Wave title="Left out" targets={waves.get(null)} isPreview={isPreview} />
    </>
  );
}

function Wave(props: { title: string; targets?: Target[]; isPreview?: boolean }) {
  const { title, targets = [], isPreview } = props;
  if (!targets.length) return null;
  const states = [...new Set(targets.map(({ state }) => state))].sort();
  const counts = states.map(
    (state) => [state, targets.filter((target) => target.state === state).length] as const,
  );
  const urgency = ({ state }: Target) => RISING_URGENCY.indexOf(state);
  const rows =
    targets.length > MOST_ROWS ? targets.toSorted((a, b) => urgency(b) - urgency(a)) : targets;
  const begun = targets.some(({ began_at }) => began_at);
  const hasMessages = begun || rows.some(({ message }) => message);
  // A preview is narrow, and its messages matter most.
  const hasRoom = !(isPreview && hasMessages);
  return (
    <Card
      title={title}
      actions={<small>{counts.map(([state, number]) => `${number} ${state}`).join(", ")}</small>}
    >
      <div className="shares thin">
        {counts.map(([state, number]) => (
          <span key={state} className={toneOf(state)} style={{ flexGrow: number }} />
        ))}
      </div>
      {rows.length > MOST_ROWS && <small>The {MOST_ROWS} that most need a look:</small>}
      <div className="wave">
        <Table
          label={title}
          rows={rows.slice(0, MOST_ROWS)}
          identify={(row) => row.instance_id}
          columns={{
            Instance: (row) => <Link href={`/instances/${row.instance_id}`}>{row.name}</Link>,
            Node: hasRoom && ((row) => row.node),
            Rack: hasRoom && ((row) => row.rack),
            State: hasRoom && ((row) => <State value={row.state} />),
            // Until a target begins, its message names the NIC.
            "Lost NIC":
              begun &&
              rows.some(({ lost_nic }) => lost_nic) &&
              (({ lost_nic }) => lost_nic && <code>{lost_nic}</code>),
            Took:
              begun &&
              (({ began_at, ended_at }) =>
                began_at && ended_at && duration(secondsBetween(began_at, ended_at))),
            Message: hasMessages && ((row) => row.message),
          }}
        />
      </div>
    </Card>
  );
}
