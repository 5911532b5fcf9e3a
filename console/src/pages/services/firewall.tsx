import type { Schemas } from "../../api/client";
import {
  firewallRuleActionValues,
  firewallRuleDirectionValues,
  firewallRuleProtocolValues,
} from "../../api/schema";
import { Input, Select } from "../../ui/fields";
import type { Entries } from "../../ui/form";
import { Rows, rowsOf } from "../../ui/rows";
import { byPlace, Table } from "../../ui/table";
import { State } from "../../ui/values";
import { portsOfText, textOfPorts } from "./ports";

type Rule = Schemas["FirewallRule"];

const BLANK: Rule = { action: "allow", direction: "in", protocol: "tcp" };
const OTHERWISE = "Otherwise what goes out passes, and nothing comes in.";

export function Firewall({ rules }: { rules: Rule[] }) {
  return (
    <>
      <small>The first rule that matches decides. {OTHERWISE}</small>
      <Table
        label="rules"
        rows={rules}
        identify={byPlace}
        empty="It has no rule."
        columns={{
          Action: ({ action }) => (
            <State value={action} tone={action === "allow" ? "good" : "bad"} />
          ),
          Direction: (rule) => rule.direction,
          Protocol: (rule) => rule.protocol,
          Ports: (rule) => textOfPorts(rule) || "all",
          Peer: ({ peer }) => (peer ? <code>{peer}</code> : "any"),
        }}
      />
    </>
  );
}

export function FirewallFields({ rules = [] }: { rules?: Rule[] }) {
  return (
    <>
      <p>The firewall's first rule that matches decides. {OTHERWISE}</p>
      <Rows name="firewall" noun="rule" initial={rules} blank={BLANK} ordered>
        {(rule, prefix) => (
          <div className="pair tight">
            <Select
              name={`${prefix}.action`}
              label="Action"
              choices={firewallRuleActionValues}
              defaultValue={rule.action}
            />
            <Select
              name={`${prefix}.direction`}
              label="Direction"
              choices={firewallRuleDirectionValues}
              defaultValue={rule.direction}
            />
            <Select
              name={`${prefix}.protocol`}
              label="Protocol"
              choices={firewallRuleProtocolValues}
              defaultValue={rule.protocol}
            />
            <Input
              name={`${prefix}.ports`}
              label="Ports"
              placeholder="All"
              defaultValue={textOfPorts(rule)}
            />
            <Input
              name={`${prefix}.peer`}
              label="Peer"
              placeholder="Any"
              defaultValue={rule.peer ?? ""}
            />
          </div>
        )}
      </Rows>
    </>
  );
}

export function firewallOf(form: Entries): Rule[] {
  return rowsOf(form, "firewall", (prefix) => ({
    action: form.choice(`${prefix}.action`, firewallRuleActionValues),
    direction: form.choice(`${prefix}.direction`, firewallRuleDirectionValues),
    protocol: form.choice(`${prefix}.protocol`, firewallRuleProtocolValues),
    peer: form.optional(`${prefix}.peer`),
    ...portsOfText(form.text(`${prefix}.ports`)),
  }));
}
