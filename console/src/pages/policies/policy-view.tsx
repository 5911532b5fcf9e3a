import { useLocation } from "wouter";
import { api, data } from "../../api/client";
import { useApi } from "../../api/queries";
import { verdictOutAccessValues } from "../../api/schema";
import { useSession } from "../../shell/session";
import { Action } from "../../ui/action";
import { Input, Select } from "../../ui/fields";
import type { Entries } from "../../ui/form";
import { Naming, naming } from "../../ui/naming";
import { Card, Loaded, Page, Tabs } from "../../ui/page";
import { byPlace, Table } from "../../ui/table";
import { Timeline } from "../../ui/timeline";
import { Digest } from "../../ui/values";
import { Denials } from "./denial-list";
import { BootFields, bootsOf, LabelFields, labelsOf, type Policy } from "./policy-fields";
import { Verdict } from "./verdict";

type Props = { policy: Policy };

const LOST_TRUST = "It applies at once. A client that loses trust loses its open files.";

export function PolicyView({ id }: { id: string }) {
  const { can } = useSession();
  const query = useApi(["policy", id], () =>
    api.GET("/policies/{policy}", { params: { path: { policy: id } } }),
  );
  return (
    <Loaded query={query}>
      {(policy) => (
        <Page
          title={policy.name}
          under="Policies"
          actions={
            <>
              <Ask policy={policy} />
              {can("admin", policy.project) && <Actions policy={policy} />}
            </>
          }
        >
          {policy.description && <p>{policy.description}</p>}
          <Tabs
            tabs={{
              Rules: <Rules policy={policy} />,
              Denials: can("admin", policy.project) && (
                <Denials of={{ project: policy.project, policy: policy.name }} />
              ),
              Timeline: <Timeline id={policy.id} />,
            }}
          />
        </Page>
      )}
    </Loaded>
  );
}

function saving(policy: Policy, read: (form: Entries) => Partial<Policy>) {
  return (form: Entries) =>
    api.PATCH("/policies/{policy}", {
      params: { path: { policy: policy.id } },
      body: form.edited(read),
    });
}

function least(level: number | null): string {
  if (level === null) return "nobody";
  return level ? `level ${level} and up` : "everybody";
}

function Rules({ policy }: Props) {
  const mayChange = useSession().can("admin", policy.project);
  return (
    <>
      <div className="columns">
        <Card
          title="Trusted boots"
          actions={
            mayChange && (
              <Action label="Edit boots" run={saving(policy, bootsOf)}>
                <p>{LOST_TRUST}</p>
                <BootFields boots={policy.boots} />
              </Action>
            )
          }
        >
          <small>Any other has level 0. A running VM's page can add its boot.</small>
          <Table
            label="boots"
            rows={policy.boots}
            identify={byPlace}
            empty="It trusts no boot."
            columns={{
              Measurement: (boot) => <Digest value={boot.measurement} />,
              Level: (boot) => boot.level,
              Description: (boot) => boot.description,
            }}
          />
        </Card>
        <Card
          title="Labels"
          actions={
            mayChange && (
              <Action label="Edit labels" run={saving(policy, labelsOf)}>
                <p>{LOST_TRUST}</p>
                <LabelFields labels={policy.labels} />
              </Action>
            )
          }
        >
          <small>Any other is closed to all.</small>
          <Table
            label="labels"
            rows={policy.labels}
            identify={byPlace}
            empty="It opens no label."
            columns={{
              Label: ({ label }) => <code>{label}</code>,
              "Read by": ({ read }) => least(read),
              "Written by": ({ write }) => least(write),
            }}
          />
        </Card>
      </div>
      <p className="muted">
        {policy.services.length
          ? `Enforced by ${policy.services.join(", ")}.`
          : "No file service has it, so it decides nothing yet."}
      </p>
    </>
  );
}

function Ask({ policy }: Props) {
  const boots = policy.boots.map(
    ({ measurement, description }) =>
      [measurement, `${measurement.slice(0, 12)} ${description}`.trim()] as const,
  );
  return (
    <Action
      label="Ask"
      of={policy.name}
      run={(form) =>
        data(
          api.GET("/policies/{policy}/verdict", {
            params: {
              path: { policy: policy.id },
              query: {
                label: form.text("label"),
                access: form.choice("access", verdictOutAccessValues),
                measurement: form.optional("measurement"),
              },
            },
          }),
        )
      }
      outcome={(verdict) => <Verdict {...verdict} />}
    >
      <p>What would it decide, and why?</p>
      <Select
        name="measurement"
        label="Boot"
        choices={[...boots, ["", "One with no measurement"]]}
      />
      <div className="pair">
        <Select name="access" label="Access" choices={verdictOutAccessValues} />
        <Input name="label" label="Label" required />
      </div>
    </Action>
  );
}

function Actions({ policy }: Props) {
  const [, navigate] = useLocation();
  return (
    <>
      <Action label="Edit" of={policy.name} run={saving(policy, naming)}>
        <Naming named={policy} />
      </Action>
      <Action
        danger
        label="Delete"
        of={policy.name}
        run={() => api.DELETE("/policies/{policy}", { params: { path: { policy: policy.id } } })}
        after={() => navigate("/policies")}
      >
        <p>No service may have it. Its denials stay on record.</p>
      </Action>
    </>
  );
}
