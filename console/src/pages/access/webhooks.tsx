import { api, data, type Schemas } from "../../api/client";
import { useSession } from "../../shell/session";
import { Action } from "../../ui/action";
import { Check, Input } from "../../ui/fields";
import type { Entries } from "../../ui/form";
import { Page } from "../../ui/page";
import { PagedTable, usePage } from "../../ui/table";
import { Secret, State, When } from "../../ui/values";

type Webhook = Schemas["WebhookOut"];

const reveal = ({ secret }: { secret: string }) => <Secret text={secret} />;
const target = (form: Entries) => ({ url: form.text("url"), types: form.list("types") });

export function WebhookList() {
  const { can, home } = useSession();
  const page = usePage("webhooks", (query) => api.GET("/webhooks", { params: { query } }));

  function create(form: Entries) {
    const body = { name: form.text("name"), everything: form.flag("everything"), ...target(form) };
    return data(api.POST("/webhooks", { params: { query: { project: home } }, body }));
  }

  return (
    <Page
      title="Webhooks"
      actions={
        <Action primary label="Create a webhook" run={create} outcome={reveal}>
          <Input name="name" label="Name" hint={`In project ${home}.`} required />
          <Fields />
          {can("operator") && <Check name="everything" label="All projects' and nodes' events" />}
        </Action>
      }
    >
      <PagedTable
        label="webhooks"
        page={page}
        empty="There is no webhook. Create one to have events sent to a URL of yours."
        columns={{
          Name: (hook) => hook.name,
          Project: (hook) => hook.project ?? "all",
          State: (hook) => <State value={hook.enabled ? "enabled" : "disabled"} />,
          Events: (hook) => hook.types.join(", ") || "all",
          Delivered: (hook) => <When at={hook.delivered_at} />,
          Note: (hook) => hook.last_error,
          Actions: (hook) => <Actions hook={hook} />,
        }}
      />
    </Page>
  );
}

function Fields({ hook }: { hook?: Webhook }) {
  return (
    <>
      <Input name="url" label="URL" type="url" defaultValue={hook?.url} required />
      <Input
        name="types"
        label="Events"
        hint="Such as instance.*, separated by commas. Empty for all."
        defaultValue={hook?.types.join(", ")}
      />
    </>
  );
}

function Actions({ hook }: { hook: Webhook }) {
  const params = { path: { webhook: hook.id } };
  return (
    <>
      <Action
        label="Edit"
        of={hook.name}
        run={(form) => {
          const body = form.edited((it) => ({ ...target(it), enabled: it.flag("enabled") }));
          return api.PATCH("/webhooks/{webhook}", { params, body });
        }}
      >
        <Fields hook={hook} />
        <Check name="enabled" label="Enabled" defaultChecked={hook.enabled} />
      </Action>
      <Action
        label="Rotate"
        of={`the secret of ${hook.name}`}
        run={() => data(api.POST("/webhooks/{webhook}/rotate-secret", { params }))}
        outcome={reveal}
      >
        <p>Deliveries are signed with a new secret at once.</p>
      </Action>
      <Action
        danger
        label="Delete"
        of={hook.name}
        run={() => api.DELETE("/webhooks/{webhook}", { params })}
      >
        <p>Its secret is lost, and events not yet delivered never will be.</p>
      </Action>
    </>
  );
}
