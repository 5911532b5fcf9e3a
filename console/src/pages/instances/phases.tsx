import type { Schemas } from "../../api/client";
import { useClock } from "../../ui/clock";
import { duration, secondsBetween, words } from "../../ui/format";
import { Icon } from "../../ui/icon";
import type { Instance } from "./instance-list";

type Phase = Schemas["InstancePhase"];

const MEANINGS: Record<Phase, string> = {
  initializing: "The node boots",
  streaming: "The OS runs while its disk fills",
  devirtualizing: "The VMM leaves",
  "bare-metal": "The OS has the server to itself",
  encrypting: "The OS runs while its disk is encrypted",
  encrypted: "The VMM stays, and holds the key",
  decrypting: "The OS runs while its disk is decrypted",
  virtual: "It is a VM",
};

const isFinal = (phase?: Phase) => phase === "bare-metal" || phase === "encrypted";

/** The phases to show. A conversion may come years after the first boot, so it stands alone. */
export function routeOf(instance: Pick<Instance, "phase" | "encrypted" | "method">): Phase[] {
  const { phase, encrypted, method } = instance;
  if (phase === "virtual") return [phase];
  if (phase === "decrypting") return ["decrypting", "devirtualizing", "bare-metal"];
  if (phase === "encrypting" || phase === "encrypted") return ["encrypting", "encrypted"];
  if (phase === "initializing" && encrypted) return ["initializing", "encrypting", "encrypted"];
  if (method === "adopted") return phase === "bare-metal" ? [phase] : [phase, "bare-metal"];
  return ["initializing", "streaming", "devirtualizing", "bare-metal"];
}

/** What to say of a phase's time. `now` is null while the instance stands still. */
export function timeOf(phase: Phase, phases: Instance["phases"], now: number | null): string {
  const index = phases.findIndex((one) => one.phase === phase);
  const [began, ended] = [phases[index]?.began_at, phases[index + 1]?.began_at];
  if (!began) return phases.at(-1)?.phase === "bare-metal" ? "not needed" : "";
  if (ended) return duration(secondsBetween(began, ended));
  if (isFinal(phase)) {
    return index ? `after ${duration(secondsBetween(phases[0]?.began_at ?? began, began))}` : "";
  }
  return now === null ? "halted" : `${duration((now - Date.parse(began)) / 1000)} so far`;
}

export function Phases({ instance }: { instance: Instance }) {
  const { phase: present, state } = instance;
  const route = routeOf(instance);
  const phases = instance.phases.filter(({ phase }) => route.includes(phase));
  const moving = !isFinal(present) && !["failed", "stopped", "deleting"].includes(state);
  const now = useClock(moving);

  function toneOf(phase: Phase): string | undefined {
    if (phase !== present) return phases.some((one) => one.phase === phase) ? "good" : undefined;
    return isFinal(phase) ? "good" : state === "failed" ? "bad" : "busy";
  }

  return (
    <ol className="phases" aria-label="Phases">
      {route.map((phase, index) => (
        <li key={phase} className={toneOf(phase)} aria-current={phase === present && "step"}>
          <span className="mark" aria-hidden>
            {toneOf(phase) === "good" ? <Icon name="done" /> : index + 1}
          </span>
          <strong>{words(phase)}</strong>
          <span className="time">{timeOf(phase, phases, moving ? now : null)}</span>
          <small>{MEANINGS[phase]}</small>
        </li>
      ))}
    </ol>
  );
}
