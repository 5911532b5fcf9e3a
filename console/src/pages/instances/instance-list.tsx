import { Link } from "wouter";
import { api, type Schemas } from "../../api/client";
import { instanceKindValues, instancePhaseValues, instanceStateValues } from "../../api/schema";
import { useSession } from "../../shell/session";
import { size } from "../../ui/format";
import { Page } from "../../ui/page";
import { ChoiceFilter, PagedTable, TextFilter, usePage } from "../../ui/table";
import { oneOf, useUrl } from "../../ui/url";
import { orDash, Progress, State, When } from "../../ui/values";
import { imageOf } from "../images/image-choice";
import { isMoving } from "./disk-work";

export type Instance = Schemas["InstanceOut"];

const SORTS = ["name", "-name", "state", "-state", "created_at", "-created_at"] as const;

export function Fill({ instance: { progress, encryption, vm } }: { instance: Instance }) {
  if (vm) return size(vm.disk_bytes);
  if (encryption?.conversion) {
    const { converted_bytes = 0, total_bytes = 0 } = encryption.progress ?? {};
    return <Progress label="Converted" done={converted_bytes} total={total_bytes} />;
  }
  return orDash(
    progress && (
      <Progress label="Filled" done={progress.filled_bytes} total={progress.total_bytes} />
    ),
  );
}

export function InstanceList() {
  const { can, project } = useSession();
  const [url] = useUrl();
  const filters = {
    kind: oneOf(instanceKindValues, url.kind),
    state: oneOf(instanceStateValues, url.state),
    phase: oneOf(instancePhaseValues, url.phase),
    sort: oneOf(SORTS, url.sort),
    attention: url.attention === "yes",
    image: url.image,
    tag: url.tag,
    node: url.node,
    host: url.host,
    flavor: url.flavor,
    zone: url.zone,
    spread_group: url.spread_group,
  };
  const page = usePage(
    "instances",
    (query) => api.GET("/instances", { params: { query: { ...query, ...filters } } }),
    isMoving,
  );
  return (
    <Page
      title="Instances"
      actions={
        can("member") && (
          <Link className="button primary" href="/instances/new">
            Create an instance
          </Link>
        )
      }
    >
      <div className="row filters">
        <TextFilter />
        <ChoiceFilter name="kind" label="Kind" choices={instanceKindValues} />
        <ChoiceFilter name="state" label="State" choices={instanceStateValues} />
        <ChoiceFilter name="phase" label="Phase" choices={instancePhaseValues} />
        <ChoiceFilter name="attention" label="In trouble" choices={["yes"]} />
        <TextFilter name="image" label="Image" />
        <TextFilter name="tag" label="Tag" />
        <TextFilter name="node" label="Node" />
        <TextFilter name="host" label="Host" />
        <TextFilter name="flavor" label="Flavor" />
        <TextFilter name="zone" label="Zone" />
        <TextFilter name="spread_group" label="Spread group" />
      </div>
      <PagedTable
        label="instances"
        page={page}
        empty="There is no instance yet. A member can create one from an image."
        sorts={{ Name: "name", State: "state", Created: "created_at" }}
        columns={{
          Name: (row) => <Link href={`/instances/${row.id}`}>{row.name}</Link>,
          Project: !project && ((row) => row.project),
          State: (row) => <State value={row.state} />,
          Phase: (row) => row.phase.replace("-", " "),
          Disk: (row) => <Fill instance={row} />,
          Address: (row) => row.addresses[0] && <code>{row.addresses[0].address}</code>,
          Image: imageOf,
          "Node or host": (row) => row.vm?.host ?? row.node,
          Tags: (row) => row.tags.join(", "),
          Created: (row) => <When at={row.created_at} />,
        }}
      />
    </Page>
  );
}
