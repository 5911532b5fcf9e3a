import { api, type Schemas } from "../../api/client";
import { useSession } from "../../shell/session";
import { Action } from "../../ui/action";
import { Input } from "../../ui/fields";
import type { Entries } from "../../ui/form";
import { Card } from "../../ui/page";
import { Table } from "../../ui/table";

type Subnet = Schemas["SubnetOut"];

const ranges = (subnet?: Subnet) =>
  subnet?.reserved_ranges.map(({ first, last }) => `${first}-${last}`).join(", ");
const routes = (subnet?: Subnet) =>
  subnet?.routes.map(({ destination, gateway }) => `${destination} via ${gateway}`).join(", ");

export function Subnets({ network }: { network: Schemas["NetworkOut"] }) {
  const mayChange = useSession().can("admin", network.project);
  return (
    <Card
      title="Subnets"
      actions={
        mayChange && (
          <Action
            label="Add a subnet"
            run={(form) =>
              api.POST("/subnets", {
                body: { network: network.id, cidr: form.text("cidr"), ...settings(form) },
              })
            }
          >
            <Input name="cidr" label="Range" placeholder="192.0.2.0/24" required />
            <Fields />
          </Action>
        )
      }
    >
      <Table
        label="subnets"
        rows={network.subnets}
        empty="Without a subnet, instances get no address here. An admin can add one."
        columns={{
          Range: (subnet) => <code>{subnet.cidr}</code>,
          Gateway: (subnet) => subnet.gateway,
          DNS: (subnet) => subnet.dns_servers.join(", "),
          Reserved: ranges,
          Routes: routes,
          Actions: mayChange && ((subnet) => <Actions subnet={subnet} />),
        }}
      />
    </Card>
  );
}

function Actions({ subnet }: { subnet: Subnet }) {
  const params = { path: { subnet: subnet.id } };
  return (
    <>
      <Action
        label="Edit"
        of={subnet.cidr}
        run={(form) => api.PATCH("/subnets/{subnet}", { params, body: form.edited(settings) })}
      >
        <Fields subnet={subnet} />
      </Action>
      <Action
        danger
        label="Delete"
        of={subnet.cidr}
        run={() => api.DELETE("/subnets/{subnet}", { params })}
      >
        <p>Its gateway, routes and reserved ranges are lost.</p>
      </Action>
    </>
  );
}

function Fields({ subnet }: { subnet?: Subnet }) {
  return (
    <>
      <Input name="gateway" label="Gateway" defaultValue={subnet?.gateway ?? ""} />
      <Input name="dns_servers" label="DNS servers" defaultValue={subnet?.dns_servers.join(", ")} />
      <Input name="dns_search" label="DNS domains" defaultValue={subnet?.dns_search.join(", ")} />
      <Input
        name="reserved_ranges"
        label="Never given out"
        hint="FIRST-LAST, separated by commas."
        defaultValue={ranges(subnet)}
      />
      <Input
        name="routes"
        label="Routes"
        hint="RANGE via GATEWAY, separated by commas."
        defaultValue={routes(subnet)}
      />
    </>
  );
}

function settings(form: Entries) {
  return {
    gateway: form.optional("gateway") ?? null,
    dns_servers: form.list("dns_servers"),
    dns_search: form.list("dns_search"),
    reserved_ranges: form.list("reserved_ranges").map((text) => {
      const [first = "", last = first] = text.split(/\s*-\s*/);
      return { first, last };
    }),
    routes: form.list("routes").map((text) => {
      const [destination = "", gateway = ""] = text.split(/\s+via\s+/);
      return { destination, gateway };
    }),
  };
}
