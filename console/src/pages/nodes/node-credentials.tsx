import { api } from "../../api/client";
import { Action } from "../../ui/action";
import { Check, Input } from "../../ui/fields";
import type { Entries } from "../../ui/form";
import { count } from "../../ui/format";
import type { Node } from "./node-actions";

function selection(form: Entries) {
  const [zone, rack, tag] = ["zone", "rack", "tag"].map((name) => form.optional(name));
  return { zone, rack, tag, all: form.flag("all") };
}

/** For the given nodes. With none, it asks which. */
export function Credentials({ nodes }: { nodes: Node[] }) {
  return (
    <Action
      key={nodes.map(({ id }) => id).join()}
      label="Change BMC credentials"
      run={(form) =>
        api.POST("/node-credentials", {
          body: {
            ...(nodes.length ? { nodes: nodes.map(({ id }) => id) } : selection(form)),
            bmc_username: form.optional("bmc_username"),
            bmc_password: form.raw("bmc_password") || undefined,
          },
        })
      }
    >
      <p>This changes what Falsework signs in with, and not the BMCs' own accounts.</p>
      {nodes.length ? (
        <p>It applies to the {count(nodes.length, "selected node")}.</p>
      ) : (
        <>
          <div className="pair">
            <Input name="zone" label="In zone" />
            <Input name="rack" label="In rack" />
            <Input name="tag" label="With tag" />
          </div>
          <Check name="all" label="Or on all nodes" />
        </>
      )}
      <Input name="bmc_username" label="BMC user" hint="Empty keeps each node's own." />
      <Input name="bmc_password" label="BMC password" type="password" />
    </Action>
  );
}
