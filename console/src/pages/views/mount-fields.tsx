import { api, type Schemas } from "../../api/client";
import { useApi, whole } from "../../api/queries";
import { Check, Input, Select } from "../../ui/fields";
import type { Entries } from "../../ui/form";

export type Mount = Schemas["MountOut"];

/** No event says that its host has taken it up. */
export function isSettling({ state, hoard, hoarded }: Mount): boolean {
  return state !== "serving" || (hoard && !hoarded);
}

export function MountFields({ mount, view }: { mount?: Mount; view?: string }) {
  const hosts = useApi(["file hosts"], () =>
    whole((query) => api.GET("/file-hosts", { params: { query } })),
  );
  const others = hosts.data?.map(({ name }) => name).filter((name) => name !== mount?.host) ?? [];
  return (
    <>
      <Input name="name" label="Name" defaultValue={mount?.name} required />
      <div className="pair">
        <Input name="view" label="View" defaultValue={mount?.view ?? view} required />
        <Select
          name="host"
          label="Host"
          choices={[mount?.host ?? ["", "The least loaded"], ...others]}
        />
      </div>
      <Input
        name="clients"
        label="Clients"
        placeholder="Any"
        hint="For NFS: addresses or networks, separated by commas."
        defaultValue={mount?.clients.join(", ")}
      />
      <Check
        name="hoard"
        label="Keep all its files on the host, against an outage"
        defaultChecked={mount?.hoard}
      />
    </>
  );
}

export function settings(form: Entries) {
  return {
    name: form.text("name"),
    view: form.text("view"),
    host: form.optional("host"),
    clients: form.list("clients"),
    hoard: form.flag("hoard"),
  };
}
