import type { Schemas } from "../../api/client";
import { bootMethodValues } from "../../api/schema";
import { Check, Input, Lines, More, Select } from "../../ui/fields";
import type { Entries } from "../../ui/form";

export function NodeFields({ node }: { node?: Schemas["NodeOut"] }) {
  return (
    <>
      <div className="pair">
        <Input name="name" label="Name" defaultValue={node?.name} required />
        <Input name="mac" label="MAC of the boot NIC" defaultValue={node?.mac} required />
      </div>
      <Input
        name="bmc_address"
        label="BMC address"
        hint="https://HOST for Redfish, or ipmi://HOST."
        defaultValue={node?.bmc_address}
        required
      />
      <div className="pair">
        <Input name="bmc_username" label="BMC user" defaultValue={node?.bmc_username} required />
        <Input
          name="bmc_password"
          label="BMC password"
          type="password"
          hint={node && "Empty keeps the present one."}
          required={!node}
        />
        <Input name="zone" label="Zone" defaultValue={node?.zone} />
        <Input name="rack" label="Rack" defaultValue={node?.rack} />
        <Input
          name="conductor_group"
          label="Conductor group"
          defaultValue={node?.conductor_group}
        />
        <Input name="tags" label="Tags" defaultValue={node?.tags.join(", ")} />
        <Select
          name="boot_method"
          label="Boot method"
          choices={bootMethodValues}
          defaultValue={node?.boot_method}
        />
      </div>
      <More title="Trust in the BMC, and its serial console">
        <Lines name="bmc_ca" label="CA certificate" defaultValue={node?.bmc_ca} />
        <Input
          name="bmc_certificate_sha256"
          label="Pinned certificate's SHA-256"
          defaultValue={node?.bmc_certificate_sha256}
        />
        <Check name="bmc_insecure" label="Check nothing" defaultChecked={node?.bmc_insecure} />
        <Input name="console_address" label="IPMI address" defaultValue={node?.console_address} />
      </More>
      <More title="Root disk">
        <Input name="root_disk.serial" label="Serial" defaultValue={node?.root_disk.serial ?? ""} />
        <Input name="root_disk.wwn" label="WWN" defaultValue={node?.root_disk.wwn ?? ""} />
        <Input
          name="root_disk.size_bytes"
          label="Size in bytes"
          type="number"
          defaultValue={node?.root_disk.size_bytes ?? ""}
        />
      </More>
    </>
  );
}

export function nodeBody(form: Entries) {
  return {
    name: form.text("name"),
    mac: form.text("mac"),
    bmc_address: form.text("bmc_address"),
    bmc_username: form.text("bmc_username"),
    bmc_ca: form.raw("bmc_ca"),
    bmc_certificate_sha256: form.text("bmc_certificate_sha256"),
    bmc_insecure: form.flag("bmc_insecure"),
    console_address: form.text("console_address"),
    boot_method: form.choice("boot_method", bootMethodValues),
    zone: form.text("zone"),
    rack: form.text("rack"),
    conductor_group: form.text("conductor_group"),
    tags: form.list("tags"),
    root_disk: {
      serial: form.optional("root_disk.serial"),
      wwn: form.optional("root_disk.wwn"),
      size_bytes: form.number("root_disk.size_bytes"),
    },
  };
}
