import type { Schemas } from "../../api/client";

export type RolloutAction = Schemas["RolloutAction"];

interface Wording {
  label: string;
  /** What becomes of each instance. */
  result: string;
  /** What saying yes costs so many instances. */
  cost: (instances: string) => string;
}

const restart = (instances: string) => `This restarts ${instances}, once each. No data is lost.`;

export const ACTIONS: Record<RolloutAction, Wording> = {
  reinstall: {
    label: "Reinstall",
    result: "It keeps its addresses and other disks.",
    cost: (instances) => `Everything on the OS disks of ${instances} is lost.`,
  },
  encrypt: {
    label: "Encrypt",
    result: "Each restarts once, and works on while its OS disk is encrypted.",
    cost: (instances) => `${restart(instances)} Each OS loses its node's boot NIC to the VMM.`,
  },
  decrypt: {
    label: "Decrypt",
    result: "Each restarts once, works on while its disk is decrypted, and returns to bare metal.",
    cost: (instances) => `${restart(instances)} The disks end in plaintext.`,
  },
  rekey: {
    label: "Change key",
    result: "Each restarts once, and works on while its disk moves to a new key.",
    cost: (instances) => `${restart(instances)} Earlier recovery kits stop working.`,
  },
};
