import type { Schemas } from "../../api/client";
import { Check, Select } from "../../ui/fields";
import type { Entries } from "../../ui/form";
import { FirewallFields, firewallOf } from "./firewall";

export type Service = Schemas["ServiceOut"];

/** All that can change later, but for the name. */
export function ServiceFields(props: {
  kind: Service["kind"];
  policies: string[];
  service?: Service;
}) {
  const { kind, policies, service } = props;
  return (
    <>
      {kind === "file" ? (
        <Select
          name="policy"
          label="Policy"
          choices={[["", "None: labelled files are closed"], ...policies]}
          defaultValue={service?.policy ?? ""}
        />
      ) : (
        <FirewallFields rules={service?.firewall} />
      )}
      <Check
        name="auto_upgrade"
        label="Restart it when there is a new image"
        defaultChecked={service?.auto_upgrade ?? true}
      />
    </>
  );
}

export function serviceBody(form: Entries) {
  return {
    name: form.text("name"),
    policy: form.optional("policy") ?? null,
    firewall: firewallOf(form),
    auto_upgrade: form.flag("auto_upgrade"),
  };
}
