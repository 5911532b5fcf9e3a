import { useState } from "react";
import { useLocation } from "wouter";
import { api, data, type Schemas } from "../../api/client";
import { useApi } from "../../api/queries";
import { instanceKindValues, spreadByValues, spreadPolicyValues } from "../../api/schema";
import { useSession } from "../../shell/session";
import { Check, Input, Lines, More, Select } from "../../ui/fields";
import { type Entries, Form } from "../../ui/form";
import { Card, Loaded, Notice, Page } from "../../ui/page";
import { byPlace, Table } from "../../ui/table";
import { oneOf, useSettled, useUrl } from "../../ui/url";
import { Numbers } from "../../ui/values";
import { ImageChoice } from "../images/image-choice";
import { EquipmentFields, useEquipment } from "../vms/equipment";
import { SnapshotChoice } from "../vms/snapshots";
import {
  FillRate,
  FlavorChoice,
  KeyChoice,
  LatencyBound,
  METHODS,
  NetworkChoice,
} from "./instance-fields";
import { requestOf } from "./instance-request";

interface Wish {
  kind: Schemas["InstanceKind"];
  image?: string;
  flavor?: string;
  zone?: string;
  node_tag?: string[];
  count: number;
}

function wishOf(form: Entries): Wish {
  const [image, flavor, zone] = ["image", "flavor", "zone"].map((name) => form.optional(name));
  return {
    kind: form.choice("kind", instanceKindValues),
    image,
    flavor,
    zone,
    node_tag: form.list("node_tags"),
    count: form.number("count") ?? 1,
  };
}

/** Gives the path of the page that shows what was made. */
async function create(project: string, form: Entries): Promise<string> {
  const body = requestOf(form);
  const params = { query: { project } };
  const count = form.number("count") ?? 1;
  if (count === 1) return `/instances/${(await data(api.POST("/instances", { params, body }))).id}`;
  await api.POST("/instance-batches", { params, body: { ...body, count } });
  return `/instances?search=${body.name}-`;
}

export function InstanceCreate() {
  const { home: project, can } = useSession();
  const [, navigate] = useLocation();
  const [url] = useUrl();
  const kind = oneOf(instanceKindValues, url.kind) ?? "metal";
  const [wish, setWish] = useState<Wish>({ kind, count: 1 });
  const [needsImage, setNeedsImage] = useState(kind !== "vm" || !url.snapshot);
  const isVm = wish.kind === "vm";
  return (
    <Page title="Create an instance" under="Instances">
      <div className="with-aside">
        <Card title={`In project ${project}`}>
          <Form
            submit="Create"
            run={(form) => create(project, form)}
            after={(path) => navigate(path)}
            changed={(form) => {
              setWish(wishOf(form));
              setNeedsImage(!form.text(form.raw("kind") === "vm" ? "snapshot" : "view"));
            }}
          >
            <div className="pair">
              <Input name="name" label="Name" required />
              <Select
                name="kind"
                label="Kind"
                choices={[
                  ["metal", "A server"],
                  ["vm", "A VM"],
                ]}
                defaultValue={kind}
              />
              <Input name="count" label="How many" type="number" min={1} defaultValue={1} />
            </div>
            {isVm && <SnapshotChoice project={project} chosen={url.snapshot} />}
            {needsImage && <ImageChoice project={project} />}
            <FlavorChoice project={project} />
            <KeyChoice project={project} hint="With none ticked, all." />
            <NetworkChoice project={project} />
            <Lines name="user_data" label="User data" placeholder="#cloud-config" />
            {isVm ? (
              <Equipment project={project} />
            ) : (
              <>
                <Check
                  name="encrypt"
                  label="Encrypt its disk"
                  hint="The VMM stays beneath the OS, and keeps the node's boot NIC."
                />
                <Check name="require_trust" label="Take only a trusted node" />
              </>
            )}
            <More title="Placement">
              <div className="pair">
                <Input name="zone" label="Zone" />
                <Input name="node_tags" label={isVm ? "Host tags" : "Node tags"} />
                {can("operator") &&
                  (isVm ? (
                    <>
                      <Input name="host" label="This very host" />
                      <Input name="disk_host" label="Its disk's host" />
                    </>
                  ) : (
                    <Input name="node" label="This very node" />
                  ))}
              </div>
              <div className="pair">
                <Input name="spread.group" label="Spread group" />
                <Select name="spread.by" label="Spread by" choices={spreadByValues} />
                <Select name="spread.policy" label="Spread policy" choices={spreadPolicyValues} />
              </div>
            </More>
            <More title="Advanced">
              {!isVm && (
                <>
                  <div className="pair">
                    <Select name="method" label="Method" choices={METHODS} />
                    <FillRate />
                  </div>
                  <LatencyBound />
                  <Input
                    name="view"
                    label="Root view"
                    hint="In place of an image. It uses no disk."
                  />
                </>
              )}
              <Input name="addresses" label="Reserved addresses" />
              <Input name="tags" label="Tags" />
              <Check name="protected" label="Protect it from delete and reinstall" />
            </More>
          </Form>
        </Card>
        <Room project={project} wish={useSettled(wish)} />
      </div>
    </Page>
  );
}

function Equipment({ project }: { project: string }) {
  return (
    <Loaded query={useEquipment(project)}>
      {(choices) => <EquipmentFields choices={choices} />}
    </Loaded>
  );
}

function Room({ project, wish: { count, ...wish } }: { project: string; wish: Wish }) {
  const capacity = useApi(["capacity", project, wish], () =>
    api.GET("/capacity", { params: { query: { project, ...wish } } }),
  );
  const quotas = useApi(["quotas", project], () =>
    api.GET("/projects/{project}/quotas", { params: { path: { project } } }),
  );
  const quota = quotas.data?.quotas.find(({ name }) => name === "instances");
  const free = capacity.data?.free_nodes;
  const isVm = wish.kind === "vm";
  const left = quota && (quota.limit === null ? Infinity : Math.max(0, quota.limit - quota.used));
  return (
    <Card title="Room for it">
      <Numbers
        numbers={{
          [isVm ? "Hosts with room" : "Free nodes"]: free,
          "Quota left": left === Infinity ? "No limit" : left,
        }}
      />
      <Notice tone="warn">{isVm && free === 0 && "No host meets these wishes."}</Notice>
      <Notice tone="warn">
        {!isVm &&
          free !== undefined &&
          free < count &&
          `${free ? "Too few free nodes meet" : "No free node meets"} these wishes.`}
      </Notice>
      <Notice tone="warn">
        {left !== undefined && left < count && "The quota is too small. An operator can raise it."}
      </Notice>
      <Loaded query={capacity}>
        {({ filters }) => (
          <Table
            label="filters"
            rows={filters}
            identify={byPlace}
            columns={{
              Description: (row) => row.description,
              Nodes: !isVm && ((row) => row.nodes),
              Hosts: isVm && ((row) => row.nodes),
            }}
          />
        )}
      </Loaded>
    </Card>
  );
}
