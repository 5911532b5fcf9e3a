import { api, type Schemas } from "../../api/client";
import { Action, AsOpened } from "../../ui/action";
import { Check, Input } from "../../ui/fields";
import type { Entries } from "../../ui/form";
import { count } from "../../ui/format";

export type Node = Schemas["NodeSummaryOut"];

interface Verb {
  label: string;
  allows: (node: Node) => boolean;
  send: (params: { path: { node: string } }, form: Entries) => Promise<unknown>;
  says: string;
  danger?: boolean;
  fields?: React.ReactNode;
}

function plain(
  action: "verify" | "adopt" | "inspect" | "erase" | "cancel" | "retire",
  label: string,
  says: string,
): Verb {
  return {
    label,
    says,
    danger: action === "erase",
    allows: (node) => node.actions.includes(action),
    send: (params) => api.POST(`/nodes/{node}/${action}`, { params }),
  };
}

const VERBS: Verb[] = [
  {
    label: "Commission",
    says: "It is rebooted and inspected, everything on its disks is erased, and tenants can get it.",
    danger: true,
    allows: (node) => node.actions.includes("commission"),
    send: (params, form) =>
      api.POST("/nodes/{node}/commission", {
        params,
        body: {
          confirm: form.flag("confirm"),
          erase: !form.flag("erase"),
          as_is: form.flag("as_is"),
        },
      }),
    fields: (
      <>
        <Check name="confirm" label="Go on even if it is powered on, or adopted" />
        <Check
          name="erase"
          label="Do not erase it"
          hint="Its first tenant can read what its disks hold."
        />
        <Check name="as_is" label="Take it as it is" hint="Neither inspect nor erase it." />
      </>
    ),
  },
  plain("verify", "Verify", "Its BMC is checked again. A failed or retired node becomes enrolled."),
  plain("adopt", "Adopt", "It stays on record with its own OS, and is never touched or scheduled."),
  plain("inspect", "Inspect", "It is rebooted, and reports its hardware."),
  plain("erase", "Erase", "Everything on all of its disks is lost."),
  plain("cancel", "Cancel work", "It is powered off, and left failed."),
  {
    label: "Begin maintenance",
    says: "New instances keep off it. One that it has runs on.",
    allows: (node) => !node.maintenance,
    send: (params, form) =>
      api.PUT("/nodes/{node}/maintenance", { params, body: { reason: form.text("reason") } }),
    fields: <Input name="reason" label="Reason" required />,
  },
  {
    label: "End maintenance",
    says: "It can be scheduled again.",
    allows: (node) => node.maintenance,
    send: (params) => api.DELETE("/nodes/{node}/maintenance", { params }),
  },
  plain("retire", "Retire", "It leaves service; if it is in use, after its release and erase."),
  {
    label: "Forget",
    says: "Its record and its BMC credentials are lost. Its power and its disks are not touched.",
    danger: true,
    allows: (node) => node.actions.includes("delete"),
    send: (params) => api.DELETE("/nodes/{node}", { params }),
  },
];

/** Each action applies to those of the nodes that have allowed it since its dialog opened. */
export function NodeActions({ nodes, after }: { nodes: Node[]; after?: (label: string) => void }) {
  return VERBS.map(({ label, says, danger, fields, allows, send }) => {
    const able = nodes.filter(allows);
    const among = (ids: string[]) => able.filter(({ id }) => ids.includes(id));
    return (
      able.length > 0 && (
        <Action
          key={label}
          label={label}
          of={`(${able.length === 1 ? able[0]?.name : count(able.length, "node")})`}
          danger={danger}
          run={(form) =>
            each(among(form.list("nodes")), (node) => send({ path: { node: node.id } }, form))
          }
          after={() => after?.(label)}
        >
          <AsOpened value={able.map(({ id }) => id)}>
            {(ids) => (
              <>
                <input type="hidden" name="nodes" value={ids.join()} />
                {nodes.length > 1 && (
                  <p>
                    For each of{" "}
                    {among(ids)
                      .map((node) => node.name)
                      .join(", ")}
                    :
                  </p>
                )}
              </>
            )}
          </AsOpened>
          <p>{says}</p>
          {fields}
        </Action>
      )
    );
  });
}

async function each(nodes: Node[], send: (node: Node) => Promise<unknown>): Promise<void> {
  if (!nodes.length) throw new Error("The nodes that this was opened for no longer allow it.");
  const refusals: string[] = [];
  for (const node of nodes) {
    await send(node).catch((error: Error) => {
      if (nodes.length === 1) throw error;
      refusals.push(`${node.name}: ${error.message}`);
    });
  }
  if (refusals.length) {
    throw new Error(`${nodes.length - refusals.length} done. ${refusals.join(" ")}`);
  }
}
