import { api, type Schemas } from "../../api/client";
import { Action } from "../../ui/action";
import { Check, Input, More } from "../../ui/fields";
import type { Entries } from "../../ui/form";
import { count } from "../../ui/format";
import { PagedTable, usePage } from "../../ui/table";
import { When } from "../../ui/values";
import { groupOf, type Measurement, short } from "./measurements";

function Digests({ measurements }: { measurements: Measurement[] }) {
  return measurements.map(({ pcr, digest, description }, index) => (
    <div key={index}>
      PCR {pcr} <code title={digest}>{short(digest)}</code> {description}
    </div>
  ));
}

export function Approve({ node, measurements }: { node: string; measurements: Measurement[] }) {
  function approval(form: Entries): Schemas["ApprovalIn"] {
    const [zone, rack, tag] = ["zone", "rack", "tag"].map((name) => form.optional(name));
    const all = form.flag("all");
    const group = all || zone || rack || tag ? { all, zone, rack, tag } : { node };
    return { measurements, reason: form.text("reason"), ...group };
  }

  return (
    <Action
      // New evidence closes the dialog, so that nothing is approved unread.
      key={measurements.map(({ pcr, digest }) => `${pcr} ${digest}`).join()}
      primary
      label="Approve"
      of={`the firmware of ${node}`}
      run={(form) => api.POST("/approvals", { body: approval(form) })}
    >
      <p>Nodes that run this code will be trusted, and be given their disk keys:</p>
      <div>
        <Digests measurements={measurements} />
      </div>
      <p>It holds for the nodes that meet every condition. With none, for {node} alone.</p>
      <div className="pair">
        <Input name="zone" label="In zone" />
        <Input name="rack" label="In rack" />
        <Input name="tag" label="With tag" />
      </div>
      <Check name="all" label="With no condition, for all nodes" />
      <Input name="reason" label="Reason" />
    </Action>
  );
}

export function Approvals() {
  const page = usePage("approvals", ({ cursor, limit }) =>
    api.GET("/approvals", { params: { query: { cursor, limit } } }),
  );
  return (
    <PagedTable
      label="approvals"
      page={page}
      empty="Nothing is approved yet. Approve firmware from the evidence of a node."
      columns={{
        For: groupOf,
        Kind: (row) => (row.kind === "vmm" ? "VMM" : row.kind),
        Measurements: ({ measurements }) => (
          <More title={count(measurements.length, "measurement")}>
            <Digests measurements={measurements} />
          </More>
        ),
        By: (row) => row.approved_by || "the control plane",
        Approved: (row) => <When at={row.created_at} />,
        Note: (row) => row.reason,
        Actions: (row) => (
          <Action
            danger
            label="Withdraw"
            of={`the approval for ${groupOf(row)}`}
            run={() =>
              api.DELETE("/approvals/{approval}", { params: { path: { approval: row.id } } })
            }
          >
            <p>Nodes that rely on it run on, but get no disk key at their next boot.</p>
          </Action>
        ),
      }}
    />
  );
}
