import { useState } from "react";
import { Link } from "wouter";
import { api } from "../../api/client";
import { nodeStateValues, powerValues } from "../../api/schema";
import { Action } from "../../ui/action";
import { count, size } from "../../ui/format";
import { Card, Empty, Loaded, Page, Tabs } from "../../ui/page";
import { ChoiceFilter, PagedTable, Pager, TextFilter, useEmptyText, usePage } from "../../ui/table";
import { oneOf, useUrl } from "../../ui/url";
import { Progress, State, toneOf } from "../../ui/values";
import { type Node, NodeActions } from "./node-actions";
import { Credentials } from "./node-credentials";
import { NodeFields, nodeBody } from "./node-fields";

const EMPTY = "No node is enrolled. Enrol one, or many from a file.";
const SORTS = ["name", "-name", "state", "-state", "rack", "-rack"] as const;

export function NodeList() {
  return (
    <Page
      title="Nodes"
      actions={
        <>
          <Action
            label="Enrol a node"
            run={(form) =>
              api.POST("/nodes", {
                body: { ...nodeBody(form), bmc_password: form.raw("bmc_password") },
              })
            }
          >
            <p>Enrolling only checks the BMC. Nothing is rebooted or erased.</p>
            <NodeFields />
          </Action>
          <Link className="button primary" href="/nodes/new">
            Enrol from a file
          </Link>
        </>
      }
    >
      <div className="row filters">
        <TextFilter />
        <ChoiceFilter name="state" label="State" choices={nodeStateValues} />
        <ChoiceFilter name="power" label="Power" choices={powerValues} />
        <ChoiceFilter name="maintenance" label="Maintenance" choices={["yes", "no"]} />
        <ChoiceFilter name="attention" label="In trouble" choices={["yes"]} />
        <TextFilter name="zone" label="Zone" />
        <TextFilter name="rack" label="Rack" />
        <TextFilter name="tag" label="Tag" />
        <TextFilter name="mac" label="MAC" />
      </div>
      <Tabs tabs={{ Table: <NodeTable />, Racks: <Racks /> }} />
    </Page>
  );
}

function useNodes(view: { sort?: "rack"; limit?: number } = {}) {
  const [url] = useUrl();
  const filters = {
    state: oneOf(nodeStateValues, url.state),
    power: oneOf(powerValues, url.power),
    maintenance: url.maintenance ? url.maintenance === "yes" : undefined,
    attention: url.attention === "yes",
    sort: oneOf(SORTS, url.sort),
    zone: url.zone,
    rack: url.rack,
    tag: url.tag,
    mac: url.mac,
  };
  return usePage(
    "nodes",
    (query) => api.GET("/nodes", { params: { query: { ...query, ...filters, ...view } } }),
    (node) => node.state === "erasing",
  );
}

function NodeTable() {
  const page = useNodes();
  const [ids, setIds] = useState<string[]>([]);
  const nodes = page.data?.items ?? [];
  const chosen = nodes.filter((node) => ids.includes(node.id));
  const toggle = (id: string) =>
    setIds(ids.includes(id) ? ids.filter((other) => other !== id) : [...ids, id]);
  return (
    <>
      {nodes.length > 0 && (
        <div className="row">
          <label className="box">
            <input
              type="checkbox"
              checked={chosen.length === nodes.length}
              onChange={(event) => setIds(event.target.checked ? nodes.map(({ id }) => id) : [])}
            />{" "}
            {chosen.length ? `${count(chosen.length, "node")} selected` : "Select this page"}
          </label>
          <NodeActions nodes={chosen} />
          <Credentials nodes={chosen} />
        </div>
      )}
      <PagedTable
        label="nodes"
        page={page}
        empty={EMPTY}
        sorts={{ Name: "name", State: "state", Rack: "rack" }}
        columns={{
          Select: (node) => (
            <input
              type="checkbox"
              aria-label={`Select ${node.name}`}
              checked={ids.includes(node.id)}
              onChange={() => toggle(node.id)}
            />
          ),
          Name: (node) => <Link href={`/nodes/${node.id}`}>{node.name}</Link>,
          State: (node) => <NodeState node={node} />,
          Power: (node) => (node.standby === "ready" ? "standing by" : node.power),
          Zone: (node) => node.zone,
          Rack: (node) => node.rack,
          CPUs: (node) => node.cpu_count,
          Memory: (node) => node.memory_bytes && size(node.memory_bytes),
          Disk: (node) => node.root_disk_bytes && size(node.root_disk_bytes),
          VMM: (node) => node.vmm_supported !== null && (node.vmm_supported ? "yes" : "no"),
          Tags: (node) => node.tags.join(", "),
          Note: (node) => node.error || node.bmc_error || node.maintenance_reason,
        }}
      />
    </>
  );
}

export function NodeState({ node }: { node: Node }) {
  const erase = node.state === "erasing" && node.erase_progress;
  return (
    <>
      <State value={node.state} /> {node.maintenance && <State value="maintenance" />}
      {erase && <Progress label="Erased" done={erase.done_bytes} total={erase.total_bytes} />}
    </>
  );
}

function Racks() {
  const page = useNodes({ sort: "rack", limit: 500 });
  const empty = useEmptyText(EMPTY);
  const rackOf = (node: Node) => [node.rack || "No rack", node.zone].filter(Boolean).join(" · ");
  return (
    <Loaded query={page}>
      {({ items, next_cursor }) => (
        <>
          {!items.length && <Empty>{empty}</Empty>}
          <div className="racks">
            {[...new Set(items.map(rackOf))].map((rack) => (
              <Card key={rack} title={rack}>
                <div className="slots">
                  {items
                    .filter((node) => rackOf(node) === rack)
                    .map((node) => {
                      const state = node.maintenance ? "maintenance" : node.state;
                      return (
                        <Link key={node.id} href={`/nodes/${node.id}`} className={toneOf(state)}>
                          {node.name} <span>{state.replace("-", " ")}</span>
                        </Link>
                      );
                    })}
                </div>
              </Card>
            ))}
          </div>
          <Pager next={next_cursor} />
        </>
      )}
    </Loaded>
  );
}
