import { Link, useLocation } from "wouter";
import { api, type Schemas } from "../../api/client";
import { useApi } from "../../api/queries";
import { Action } from "../../ui/action";
import { size } from "../../ui/format";
import { Card, Empty, Loaded, Notice, Page, Tabs } from "../../ui/page";
import { byPlace, Table } from "../../ui/table";
import { Timeline } from "../../ui/timeline";
import { Facts, orDash, State, When } from "../../ui/values";
import { Evidence } from "../trust/evidence";
import { NodeActions } from "./node-actions";
import { NodeAdoption } from "./node-adoption";
import { NodeFields, nodeBody } from "./node-fields";
import { NodeState } from "./node-list";
import { Bios, Ports } from "./node-settings";

type Props = { node: Schemas["NodeOut"] };

export function NodeView({ id }: { id: string }) {
  const [, navigate] = useLocation();
  const params = { path: { node: id } };
  const query = useApi(
    ["node", id],
    () => api.GET("/nodes/{node}", { params }),
    (node) => node.state === "erasing" && 2,
  );
  return (
    <Loaded query={query}>
      {(node) => (
        <Page
          title={node.name}
          under="Nodes"
          badges={<NodeState node={node} />}
          actions={
            <>
              <Action
                label="Edit"
                of={node.name}
                run={(form) => {
                  const bmc_password = form.raw("bmc_password") || undefined;
                  const body = { ...form.edited(nodeBody), bmc_password };
                  return api.PATCH("/nodes/{node}", { params, body });
                }}
              >
                <NodeFields node={node} />
              </Action>
              <NodeAdoption node={node} />
              <NodeActions nodes={[node]} after={(did) => did === "Forget" && navigate("/nodes")} />
            </>
          }
        >
          <Notice>{node.error}</Notice>
          <Notice>{node.bmc_error !== node.error && node.bmc_error}</Notice>
          <Notice>{node.root_disk_error}</Notice>
          <Notice tone="warn">{node.maintenance_reason}</Notice>
          <Notice tone="warn">{node.in_doubt && "In doubt until you end the maintenance."}</Notice>
          <Tabs
            tabs={{
              Summary: <Summary node={node} />,
              Hardware: <Hardware node={node} />,
              Ports: <Ports id={node.id} />,
              BIOS: <Bios id={node.id} />,
              Trust: <Evidence id={node.id} />,
              History: <Timeline id={node.id} />,
            }}
          />
        </Page>
      )}
    </Loaded>
  );
}

function Summary({ node }: Props) {
  const vmm = node.vmm_supported ? "Supported" : node.vmm_unsupported || "Not inspected yet";
  return (
    <div className="columns">
      <Card title="Server">
        <Facts
          facts={{
            Instance: node.instance_id && <Holder id={node.instance_id} />,
            Power: node.standby ? `${node.power}, standby ${node.standby}` : node.power,
            "Next states": node.next_states.join(", "),
            VMM: vmm,
            Trust: (
              <>
                <State value={node.trust} /> {node.trust_reason}
              </>
            ),
            "Needs an erase": node.needs_erase ? "yes" : "no",
            Zone: node.zone,
            Rack: node.rack,
            "Conductor group": node.conductor_group,
            Tags: node.tags.join(", "),
          }}
        />
      </Card>
      <Card title="Management">
        <Facts
          facts={{
            BMC: <code>{node.bmc_address}</code>,
            "BMC user": node.bmc_username,
            "Boot method": node.boot_method,
            "Boot NIC": <code>{node.mac}</code>,
            "Root disk": node.root_disk_identity,
            Inspected: <When at={node.inspected_at} />,
            Enrolled: <When at={node.created_at} />,
            Id: <code>{node.id}</code>,
          }}
        />
      </Card>
    </div>
  );
}

/** An instance that is being deleted may be gone before its node lets go of its id. */
function Holder({ id }: { id: string }) {
  const { data } = useApi(["instance", id], () =>
    api.GET("/instances/{instance}", { params: { path: { instance: id } } }),
  );
  return orDash(
    data && (
      <Link href={`/instances/${id}`}>
        {data.name} in {data.project}
      </Link>
    ),
  );
}

function Hardware({ node: { inventory, agent_reason } }: Props) {
  if (!inventory) return <Empty>Inspect or commission the node to learn its hardware.</Empty>;
  const support = (part: { unsupported: string | null }) =>
    part.unsupported ?? "The VMM drives it.";
  return (
    <>
      <Notice tone="warn">{agent_reason}</Notice>
      <Card title="Board">
        <Facts
          facts={{
            CPUs: `${inventory.cpu.count} × ${inventory.cpu.model}`,
            Virtualization: inventory.cpu.unsupported ?? "Supported",
            Memory: size(inventory.memory_bytes),
            TPM: inventory.tpm ? "yes" : "no",
            "Unreadable controllers": inventory.unreadable_controllers.join(", "),
          }}
        />
      </Card>
      <Table
        label="disks"
        rows={inventory.disks}
        identify={byPlace}
        empty="It has no disk."
        columns={{
          Disk: (disk) => disk.model,
          Size: (disk) => size(disk.size_bytes),
          Serial: (disk) => disk.serial,
          WWN: (disk) => disk.wwn,
          Controller: (disk) => disk.controller,
          Note: support,
        }}
      />
      <Table
        label="NICs"
        rows={inventory.nics}
        identify={byPlace}
        empty="It has no NIC."
        columns={{ NIC: (nic) => <code>{nic.mac}</code>, Model: (nic) => nic.model, Note: support }}
      />
    </>
  );
}
