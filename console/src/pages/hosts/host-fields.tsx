import type { Schemas } from "../../api/client";
import { Check, Input, RateInput } from "../../ui/fields";
import type { Entries } from "../../ui/form";
import { MIB } from "../../ui/format";
import { Secret, When } from "../../ui/values";

export type Host = Schemas["HostOut"];

export function HostFields({ host }: { host?: Host }) {
  return (
    <>
      <div className="pair">
        <Input name="name" label="Name" defaultValue={host?.name} required />
        <Input name="tags" label="Tags" defaultValue={host?.tags.join(", ")} />
        <Input name="zone" label="Zone" defaultValue={host?.zone ?? ""} />
        <Input name="rack" label="Rack" defaultValue={host?.rack ?? ""} />
        <RateInput
          name="disk_bytes_per_second"
          label="Disk can deliver"
          placeholder="No guarantees"
          bytes={host?.disk_bytes_per_second}
        />
        <RateInput
          name="network_bytes_per_second"
          label="Network can deliver"
          placeholder="No guarantees"
          bytes={host?.network_bytes_per_second}
        />
      </div>
      <Input
        name="cpu_ratio"
        label="Virtual CPUs for each real one"
        type="number"
        step="any"
        defaultValue={host?.cpu_ratio ?? 4}
        required
      />
      <Check
        name="qos"
        label="Apply guarantees, limits and weights"
        defaultChecked={host?.qos ?? true}
      />
    </>
  );
}

export function hostBody(form: Entries) {
  return {
    name: form.text("name"),
    tags: form.list("tags"),
    zone: form.optional("zone") ?? null,
    rack: form.optional("rack") ?? null,
    disk_bytes_per_second: form.number("disk_bytes_per_second", MIB) ?? null,
    network_bytes_per_second: form.number("network_bytes_per_second", MIB) ?? null,
    cpu_ratio: Number(form.text("cpu_ratio")),
    qos: form.flag("qos"),
  };
}

export function JoinToken({ host }: { host: Schemas["HostWithTokenOut"] }) {
  return (
    <>
      <Secret text={`FALSEWORK_HOST_TOKEN=${host.token}`} />
      <p>
        It works once, until <When at={host.token_expires_at} />. Give it to{" "}
        <code>falsework-host run</code> on the server.
      </p>
    </>
  );
}
