import { lazy, Suspense } from "react";
import { Link } from "wouter";
import { api } from "../../api/client";
import { useApi } from "../../api/queries";
import { useSession } from "../../shell/session";
import { size, words } from "../../ui/format";
import { Card, Empty, Loaded, Notice, Page, Tabs } from "../../ui/page";
import { Timeline } from "../../ui/timeline";
import { Copyable, Facts, State, When } from "../../ui/values";
import { imageOf } from "../images/image-choice";
import { Machine } from "../vms/machine";
import { Qos } from "../vms/qos";
import { SnapshotsOf } from "../vms/snapshots";
import { isMoving } from "./disk-work";
import { Encryption } from "./encryption";
import { InstanceActions } from "./instance-actions";
import type { Instance } from "./instance-list";
import { Phases } from "./phases";
import { Streaming } from "./streaming";

const SerialTerminal = lazy(() => import("./serial-terminal"));

export function InstanceView({ id }: { id: string }) {
  const { can } = useSession();
  const query = useApi(
    ["instance", id],
    () => api.GET("/instances/{instance}", { params: { path: { instance: id } } }),
    // No event announces a VM's measurement, or what it writes.
    (instance) => (isMoving(instance) ? 1 : instance.vm !== null && instance.power === "on" && 3),
  );
  return (
    <Loaded query={query}>
      {(instance) => (
        <Page
          title={instance.name}
          under="Instances"
          badges={<State value={instance.state} />}
          actions={<InstanceActions instance={instance} />}
        >
          <Notice>{explain(instance.error)}</Notice>
          <Notice tone="warn">{explain(instance.warning)}</Notice>
          <Notice tone="warn">
            {instance.conversion_error &&
              `The last conversion was given up before it changed the disk. ${explain(instance.conversion_error)}`}
          </Notice>
          <Notice tone="warn">
            {instance.capture?.error &&
              `The last capture failed. ${instance.capture.error.message}`}
          </Notice>
          <Tabs
            tabs={{
              Summary: (
                <>
                  {instance.vm && <Machine instance={instance} vm={instance.vm} />}
                  {instance.kind === "metal" && (
                    <>
                      <Phases instance={instance} />
                      <Encryption instance={instance} />
                      <Streaming instance={instance} />
                    </>
                  )}
                  <Details instance={instance} />
                </>
              ),
              Snapshots: !!instance.vm && <SnapshotsOf instance={instance} />,
              QoS: !!instance.vm && <Qos instance={instance} />,
              Timeline: <Timeline id={instance.id} />,
              Terminal: can("member", instance.project) && (
                <Suspense fallback={<Empty>Loading…</Empty>}>
                  <SerialTerminal id={instance.id} />
                </Suspense>
              ),
            }}
          />
        </Page>
      )}
    </Loaded>
  );
}

function explain(failure: Instance["error"]): string {
  return [failure?.message, failure?.detail].filter(Boolean).join(" ");
}

function captured(capture: NonNullable<Instance["capture"]>): string {
  const { image, version, state, read_bytes, new_bytes } = capture;
  const name = version ? `${image}@${version}` : `${image} (${state})`;
  return `${name}: ${size(read_bytes)} read, ${size(new_bytes)} new`;
}

function Details({ instance }: { instance: Instance }) {
  const { can } = useSession();
  const { node, addresses, spread } = instance;
  return (
    <div className="columns">
      <Card title="Access">
        <Facts
          facts={{
            SSH: addresses[0] && (
              <>
                <Copyable text={`ssh ${addresses[0].address}`} />
                <br />
                <small>Add -l and the image's own user, such as debian.</small>
              </>
            ),
            Addresses:
              addresses.length > 0 &&
              addresses.map(({ address, network }) => (
                <div key={`${network} ${address}`}>
                  <code>{address}</code> on {network}
                </div>
              )),
            "SSH keys": instance.ssh_keys.join(", "),
            Project: instance.project,
            Tags: instance.tags.join(", "),
            Protected: instance.protected ? "yes" : "no",
          }}
        />
      </Card>
      <Card title="Deployment">
        <Facts
          facts={{
            Image: instance.image_id && (
              <Link href={`/images/${instance.image_id}`}>{imageOf(instance)}</Link>
            ),
            ...(instance.kind === "metal" && {
              "Root view": instance.view,
              Capture: instance.capture && captured(instance.capture),
              Method: instance.method && `${words(instance.method)}. ${instance.method_reason}`,
              Node: node && can("operator") ? <Link href={`/nodes/${node}`}>{node}</Link> : node,
              "Requires trust": instance.require_trust ? "yes" : "no",
            }),
            Power: instance.power,
            Place: [instance.zone, instance.rack].filter(Boolean).join(", "),
            Flavor: instance.flavor,
            Spread: spread && `${spread.group}, by ${spread.by}`,
            Created: <When at={instance.created_at} />,
          }}
        />
      </Card>
    </div>
  );
}
