import { Link } from "wouter";
import { api, data, type Schemas } from "../../api/client";
import { addressKindValues } from "../../api/schema";
import { useSession } from "../../shell/session";
import { Action } from "../../ui/action";
import { Check, Input } from "../../ui/fields";
import { Page } from "../../ui/page";
import { ChoiceFilter, PagedTable, TextFilter, usePage } from "../../ui/table";
import { oneOf, useUrl } from "../../ui/url";

export function AddressList() {
  const { can, home } = useSession();
  const [url] = useUrl();
  const filters = { network: url.network, kind: oneOf(addressKindValues, url.kind) };
  const page = usePage("addresses", (query) =>
    api.GET("/addresses", { params: { query: { ...query, ...filters } } }),
  );
  return (
    <Page
      title="Addresses"
      actions={
        can("member") && (
          <Action
            primary
            label="Reserve an address"
            run={(form) =>
              api.POST("/addresses", {
                params: { query: { project: home } },
                body: {
                  name: form.optional("name"),
                  network: form.optional("network"),
                  address: form.optional("address"),
                  version: form.flag("version") ? 6 : undefined,
                  virtual: form.flag("virtual"),
                },
              })
            }
          >
            <Input name="name" label="Name" hint={`In project ${home}.`} />
            <Input name="network" label="Network" placeholder="The default" />
            <Input name="address" label="Address" placeholder="The next free one" />
            <Check name="version" label="IPv6" />
            <Check name="virtual" label="A virtual IP, which guests move among themselves" />
          </Action>
        )
      }
    >
      <div className="row filters">
        <TextFilter />
        <ChoiceFilter name="kind" label="Kind" choices={addressKindValues} />
      </div>
      <PagedTable
        label="addresses"
        page={page}
        empty="No address is in use. Instances get their own; reserve one that should outlive them."
        columns={{
          Address: (row) => <code>{row.address}</code>,
          Name: (row) => row.name,
          Kind: (row) => row.kind,
          Network: (row) => <Link href={`/networks/${row.network_id}`}>{row.network}</Link>,
          Project: (row) => row.project,
          Instance: ({ instance_id: id }) => id && <Link href={`/instances/${id}`}>Open</Link>,
          Actions: (row) => can("member", row.project) && <Actions row={row} />,
        }}
      />
    </Page>
  );
}

function Actions({ row }: { row: Schemas["AddressOut"] }) {
  const params = { path: { address: row.id } };

  async function attach(instance: string) {
    const where = { path: { instance }, query: { project: row.project } };
    const { id } = await data(api.GET("/instances/{instance}", { params: where }));
    return api.POST("/addresses/{address}/attach", { params, body: { instance_id: id } });
  }

  return (
    <>
      {row.kind !== "ephemeral" && (
        <Action
          label="Rename"
          of={row.address}
          run={(form) =>
            api.PATCH("/addresses/{address}", { params, body: { name: form.text("name") } })
          }
        >
          <Input name="name" label="Name" defaultValue={row.name ?? ""} required />
        </Action>
      )}
      {row.kind === "ephemeral" && (
        <Action
          label="Keep"
          of={row.address}
          run={() => api.PATCH("/addresses/{address}", { params, body: { kind: "reserved" } })}
        >
          <p>It becomes reserved, and outlives its instance.</p>
        </Action>
      )}
      {row.actions.includes("attach") && (
        <Action label="Attach" of={row.address} run={(form) => attach(form.text("instance_id"))}>
          <Input name="instance_id" label="Instance" hint="Add it in the guest too." required />
        </Action>
      )}
      {row.actions.includes("detach") && (
        <Action
          key={row.instance_id}
          label="Detach"
          of={row.address}
          run={() => api.POST("/addresses/{address}/detach", { params })}
        >
          <p>Remove it in the guest too.</p>
        </Action>
      )}
      {row.actions.includes("delete") && (
        <Action
          danger
          label="Release"
          of={row.address}
          run={() => api.DELETE("/addresses/{address}", { params })}
        >
          <p>The project loses the address, and another may get it.</p>
        </Action>
      )}
    </>
  );
}
