import type { Schemas } from "../../api/client";
import { Notice } from "../../ui/page";

export function Verdict({ allowed, reason }: Pick<Schemas["VerdictOut"], "allowed" | "reason">) {
  return (
    <Notice tone={allowed ? "good" : "warn"}>
      <strong>{allowed ? "Allowed." : "Denied."}</strong> {reason}
    </Notice>
  );
}
