import { useState } from "react";
import { useLocation } from "wouter";
import { api, data, type Schemas } from "../../api/client";
import { pauseAfterValues } from "../../api/schema";
import { useSession } from "../../shell/session";
import { Action } from "../../ui/action";
import { Check, Input, Lines, More, Select } from "../../ui/fields";
import { type Entries, Form } from "../../ui/form";
import { count } from "../../ui/format";
import { Card, Empty, Page } from "../../ui/page";
import { chosenImage, ImageChoice } from "../images/image-choice";
import { Waves } from "./waves";

const GATES = ["tcp", "http", "call", "none"] as const;

interface Plan {
  body: Schemas["RolloutIn"];
  preview: Schemas["RolloutPreviewOut"];
}

function bodyOf(form: Entries): Schemas["RolloutIn"] {
  const instances = form.list("selection.instances");
  return {
    name: form.text("name"),
    image: chosenImage(form) ?? "",
    selection: {
      all: form.flag("selection.all"),
      instances: instances.length ? instances : undefined,
      tags: form.list("selection.tags"),
      image: form.optional("selection.image"),
      flavor: form.optional("selection.flavor"),
      spread_group: form.optional("selection.spread_group"),
      zone: form.optional("selection.zone"),
      rack: form.optional("selection.rack"),
    },
    canary: form.number("canary"),
    wave_size: form.number("wave_size"),
    wave_percent: form.number("wave_percent"),
    max_per_rack: form.number("max_per_rack"),
    failure_budget: form.number("failure_budget"),
    pause_after: form.choice("pause_after", pauseAfterValues),
    gate: {
      kind: form.choice("gate.kind", GATES),
      port: form.number("gate.port"),
      path: form.optional("gate.path"),
      timeout_seconds: form.number("gate.timeout_seconds"),
      stable_seconds: form.number("gate.stable_seconds"),
    },
    again: form.flag("again"),
    force: form.flag("force"),
    user_data: form.raw("user_data") || undefined,
  };
}

export function RolloutCreate() {
  const { home: project } = useSession();
  const [plan, setPlan] = useState<Plan>();

  async function preview(form: Entries): Promise<Plan> {
    const body = bodyOf(form);
    const options = { params: { query: { project } }, body };
    return { body, preview: await data(api.POST("/rollout-previews", options)) };
  }

  return (
    <Page title="Start a rollout" under="Rollouts">
      <div className="with-aside">
        <Card title={`In project ${project}`}>
          <Form submit="Preview" run={preview} after={setPlan} changed={() => setPlan(undefined)}>
            <Input name="name" label="Name" required />
            <ImageChoice project={project} />
            <h3 className="caption">Which instances</h3>
            <Check name="selection.all" label="All of the project's" />
            <div className="pair">
              <Input name="selection.instances" label="Names" />
              <Input name="selection.tags" label="With tags" />
              <Input name="selection.image" label="Now running" />
              <Input name="selection.flavor" label="Of flavor" />
              <Input name="selection.spread_group" label="In spread group" />
              <Input name="selection.zone" label="In zone" />
              <Input name="selection.rack" label="In rack" />
            </div>
            <h3 className="caption">How fast</h3>
            <div className="pair">
              <Input name="canary" label="Canaries" type="number" min={0} defaultValue={1} />
              <Input name="wave_size" label="Instances a wave" type="number" min={1} />
              <Input name="wave_percent" label="Or percent a wave" type="number" min={1} />
              <Input name="max_per_rack" label="Most in one rack" type="number" min={1} />
              <Input name="failure_budget" label="Failures allowed" type="number" min={0} />
              <Select name="pause_after" label="Pause after" choices={pauseAfterValues} />
            </div>
            <h3 className="caption">What counts as healthy</h3>
            <div className="pair">
              <Select name="gate.kind" label="Gate" choices={GATES} />
              <Input name="gate.port" label="Port" type="number" placeholder="22, or 80 for http" />
              <Input name="gate.path" label="Path, for http" />
              <Input name="gate.timeout_seconds" label="Seconds to wait" type="number" />
              <Input name="gate.stable_seconds" label="Seconds it must hold" type="number" />
            </div>
            <More title="Advanced">
              <Lines name="user_data" label="User data" hint="Empty keeps each instance's own." />
              <Check name="again" label="Also those that have this version already" />
              <Check name="force" label="Cut the power without asking the OS first" />
            </More>
          </Form>
        </Card>
        {plan ? (
          <Preview project={project} {...plan} />
        ) : (
          <Empty>The preview shows the waves, and changes nothing.</Empty>
        )}
      </div>
    </Page>
  );
}

function Preview({ project, body, preview }: Plan & { project: string }) {
  const [, navigate] = useLocation();
  const ids = preview.targets.filter(({ wave }) => wave !== null).map((one) => one.instance_id);
  // The API plans anew, and must not find an instance or a version that the preview did not show.
  const seen = {
    ...body,
    image: `${body.image.split("@")[0]}@${preview.image_version}`,
    selection: { instances: ids },
  };
  return (
    <div className="stack">
      <Card
        title={`${count(ids.length, "instance")} in ${count(preview.waves, "wave")}`}
        actions={
          ids.length > 0 && (
            <Action
              danger
              label="Start"
              of={body.name}
              run={() =>
                data(api.POST("/rollouts", { params: { query: { project } }, body: seen }))
              }
              after={({ id }) => navigate(`/rollouts/${id}`)}
            >
              <p>Everything on the OS disks of {count(ids.length, "instance")} is lost.</p>
            </Action>
          )
        }
      >
        <p>
          Each gets {preview.image}@{preview.image_version}, and keeps its addresses and other
          disks.
        </p>
      </Card>
      <Waves targets={preview.targets} hasCanary={body.canary !== 0} />
    </div>
  );
}
