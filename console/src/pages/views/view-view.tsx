import { Link, useLocation } from "wouter";
import { api, data, type Schemas } from "../../api/client";
import { useApi } from "../../api/queries";
import { useSession } from "../../shell/session";
import { Action } from "../../ui/action";
import { Check } from "../../ui/fields";
import type { Entries } from "../../ui/form";
import { Naming, naming } from "../../ui/naming";
import { Card, Loaded, Page, Tabs } from "../../ui/page";
import { Table } from "../../ui/table";
import { Timeline } from "../../ui/timeline";
import { State } from "../../ui/values";
import { filePage, nameFrom } from "../branches/branch";
import { CreateMount, Mounts } from "./mount-list";
import { AttachmentFields, attachmentsOf, useBranches } from "./view-editor";

type Props = { view: Schemas["ViewOut"] };

export function ViewView({ id }: { id: string }) {
  const { can } = useSession();
  const query = useApi(["view", id], () =>
    api.GET("/views/{view}", { params: { path: { view: id } } }),
  );
  return (
    <Loaded query={query}>
      {(view) => (
        <Page
          title={view.name}
          under="Views"
          badges={view.is_snapshot && <State value="snapshot" />}
          actions={can("member", view.project) && <Actions view={view} />}
        >
          {view.description && <p>{view.description}</p>}
          <Tabs tabs={{ Summary: <Summary view={view} />, Timeline: <Timeline id={view.id} /> }} />
        </Page>
      )}
    </Loaded>
  );
}

function Summary({ view }: Props) {
  const mayChange = useSession().can("member", view.project);
  return (
    <>
      <Card title="Attachments" actions={mayChange && !view.is_snapshot && <Editor view={view} />}>
        <Table
          label="attachments"
          rows={view.attachments}
          identify={({ at }) => at}
          empty="Nothing is attached, so it is an empty directory."
          columns={{
            At: ({ at }) => <code>{at}</code>,
            Branch: ({ branch, branch_id, branch_project, path }) =>
              branch_id && branch && branch_project ? (
                <Link href={filePage(branch_id, path)}>
                  {nameFrom(view.project, { name: branch, project: branch_project })}
                </Link>
              ) : (
                branch_id && <State value="hidden or gone" tone="bad" />
              ),
            Path: ({ branch_id, path }) => branch_id && <code>{path}</code>,
            Kind: ({ branch_kind }) => branch_kind && <State value={branch_kind} />,
            Mode: ({ mode }) => mode,
          }}
        />
      </Card>
      <Card title="Mounts" actions={mayChange && <CreateMount view={view} />}>
        <Mounts view={view} />
      </Card>
    </>
  );
}

function Editor({ view }: Props) {
  const branches = useBranches(view.project).data;
  return (
    branches && (
      <Action
        label="Edit attachments"
        run={(form) =>
          api.PATCH("/views/{view}", {
            params: { path: { view: view.id } },
            body: form.edited((entries) => ({ attachments: attachmentsOf(entries) })),
          })
        }
      >
        <p>
          Its mounts follow at once. A non-persistent or volatile attachment loses its files if you
          change it.
        </p>
        <AttachmentFields
          project={view.project}
          branches={branches}
          attachments={view.attachments}
        />
      </Action>
    )
  );
}

function Actions({ view }: Props) {
  const [, navigate] = useLocation();
  const path = { view: view.id };
  const params = { path, query: { project: view.project } };
  const copy = (form: Entries) => ({ ...naming(form), force: form.flag("force") });
  const open = ({ id }: Props["view"]) => navigate(`/views/${id}`);
  const force = <Check name="force" label="Go on without the writes of a host that is silent" />;
  return (
    <>
      <Action
        label="Fork"
        of={view.name}
        run={(form) => {
          const body = { ...copy(form), frozen: form.flag("frozen") };
          return data(api.POST("/views/{view}/fork", { params, body }));
        }}
        after={open}
      >
        <p>The new view gets forks of the private branches and snapshots in this one.</p>
        <Naming />
        <Check name="frozen" label="Fork the shared branches too" />
        {force}
      </Action>
      <Action
        label="Snapshot"
        of={view.name}
        run={(form) => data(api.POST("/views/{view}/snapshot", { params, body: copy(form) }))}
        after={open}
      >
        <p>The new view gets a snapshot of each versioned branch, all taken at one instant.</p>
        <Naming />
        {force}
      </Action>
      <Action
        label="Edit"
        of={view.name}
        run={(form) => api.PATCH("/views/{view}", { params, body: form.edited(naming) })}
      >
        <Naming named={view} />
      </Action>
      <Action
        danger
        label="Delete"
        of={view.name}
        run={(form) =>
          api.DELETE("/views/{view}", {
            params: { path, query: { with_branches: form.flag("with_branches") } },
          })
        }
        after={() => navigate("/views")}
      >
        <p>Its list of attachments is lost.</p>
        <Check
          name="with_branches"
          label="Also delete the forks or snapshots that were made with it"
          hint="Their files are lost. Those that another view has stay."
        />
      </Action>
    </>
  );
}
