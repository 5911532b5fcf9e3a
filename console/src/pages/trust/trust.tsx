import { Link } from "wouter";
import { api } from "../../api/client";
import { useApi } from "../../api/queries";
import { trustValues } from "../../api/schema";
import { Loaded, Page, Tabs } from "../../ui/page";
import { ChoiceFilter, PagedTable, TextFilter, usePage } from "../../ui/table";
import { oneOf, useUrl } from "../../ui/url";
import { State, When } from "../../ui/values";
import { Approvals } from "./approvals";
import { Evidence } from "./evidence";
import { MasterKey } from "./master-key";

export function TrustPage() {
  return (
    <Page title="Trust">
      <Tabs tabs={{ Nodes: <Nodes />, Approvals: <Approvals />, "Master key": <MasterKey /> }} />
    </Page>
  );
}

function Nodes() {
  const [url] = useUrl();
  const { zone, rack, tag } = url;
  const filters = { trust: oneOf(trustValues, url.trust), zone, rack, tag };
  const page = usePage("trust", (query) =>
    api.GET("/nodes", { params: { query: { ...query, ...filters } } }),
  );
  return (
    <>
      <div className="row filters">
        <TextFilter />
        <ChoiceFilter name="trust" label="Trust" choices={trustValues} />
        <TextFilter name="zone" label="Zone" />
        <TextFilter name="rack" label="Rack" />
        <TextFilter name="tag" label="Tag" />
      </div>
      <PagedTable
        label="nodes"
        page={page}
        empty="No node is enrolled. A node gives evidence whenever it boots the VMM."
        columns={{
          Name: (node) => <Link href={`/trust/${node.id}`}>{node.name}</Link>,
          Trust: (node) => <State value={node.trust} />,
          Evidence: (node) => <When at={node.attested_at} />,
          Zone: (node) => node.zone,
          Rack: (node) => node.rack,
          Note: (node) => node.trust_reason,
        }}
      />
    </>
  );
}

export function TrustView({ id }: { id: string }) {
  const query = useApi(["node", id], () =>
    api.GET("/nodes/{node}", { params: { path: { node: id } } }),
  );
  return (
    <Loaded query={query}>
      {(node) => (
        <Page
          title={node.name}
          under="Trust"
          actions={
            <Link className="button" href={`/nodes/${node.id}`}>
              See the node
            </Link>
          }
        >
          <Evidence id={node.id} />
        </Page>
      )}
    </Loaded>
  );
}
