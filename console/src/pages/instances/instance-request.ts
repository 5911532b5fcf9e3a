import { instanceKindValues, spreadByValues, spreadPolicyValues } from "../../api/schema";
import type { Entries } from "../../ui/form";
import { MIB } from "../../ui/format";
import { oneOf } from "../../ui/url";
import { chosenImage } from "../images/image-choice";
import { equipmentOf } from "../vms/equipment";
import { METHODS } from "./instance-fields";

/** The body that creates an instance, or each of a batch. */
export function requestOf(form: Entries) {
  const group = form.optional("spread.group");
  const keys = form.list("ssh_keys");
  const [view, snapshot] = [form.optional("view"), form.optional("snapshot")];
  const { views, network_service } = equipmentOf(form);
  return {
    name: form.text("name"),
    kind: form.choice("kind", instanceKindValues),
    image: chosenImage(form),
    view,
    snapshot,
    views: views.length ? views : undefined,
    network_service,
    flavor: form.optional("flavor"),
    ssh_keys: keys.length ? keys : undefined,
    networks: form.list("networks"),
    addresses: form.list("addresses"),
    user_data: form.raw("user_data") || undefined,
    zone: form.optional("zone"),
    node_tags: form.list("node_tags"),
    node: form.optional("node"),
    host: form.optional("host"),
    disk_host: form.optional("disk_host"),
    spread: group
      ? {
          group,
          by: form.choice("spread.by", spreadByValues),
          policy: form.choice("spread.policy", spreadPolicyValues),
        }
      : undefined,
    method: oneOf(METHODS, form.text("method")),
    fill_bytes_per_second: form.number("fill_bytes_per_second", MIB),
    latency_bound_ms: form.number("latency_bound_ms"),
    tags: form.list("tags"),
    protected: form.flag("protected"),
    encrypt: form.flag("encrypt"),
    require_trust: form.flag("require_trust"),
  };
}
