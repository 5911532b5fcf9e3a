import { Link, useLocation } from "wouter";
import { api, data, type Schemas } from "../../api/client";
import { useSession } from "../../shell/session";
import { Action } from "../../ui/action";
import { Select } from "../../ui/fields";
import { Page } from "../../ui/page";
import { PagedTable, TextFilter, usePage } from "../../ui/table";
import { useUrl } from "../../ui/url";
import { State } from "../../ui/values";
import { isSettling, type Mount, MountFields, settings } from "./mount-fields";

type Props = { view?: Schemas["ViewOut"] };

/** A mount over a link comes only with a VM's view. */
const PROTOCOLS = ["nfs", "virtio-fs"] as const;

export function MountList() {
  const { can } = useSession();
  return (
    <Page title="Mounts" actions={can("member") && <CreateMount />}>
      <div className="row filters">
        <TextFilter />
      </div>
      <Mounts />
    </Page>
  );
}

export function hoardOf({ hoard, hoarded }: Mount) {
  return hoard && (hoarded ? <State value="hoarded" tone="good" /> : <State value="hoarding" />);
}

export function Mounts({ view }: Props) {
  const [{ host }] = useUrl();
  const page = usePage(
    `mounts of ${view?.id}`,
    ({ project, ...query }) =>
      api.GET("/mounts", {
        params: { query: { ...query, project: view?.project ?? project, view: view?.id, host } },
      }),
    isSettling,
  );
  return (
    <PagedTable
      label="mounts"
      page={page}
      empty="There is no mount. A mount has a file host serve a view to one client."
      columns={{
        Name: (mount) => <Link href={`/mounts/${mount.id}`}>{mount.name}</Link>,
        State: (mount) => <State value={mount.state} />,
        View: !view && ((mount) => <Link href={`/views/${mount.view_id}`}>{mount.view}</Link>),
        Project: !view && ((mount) => mount.project),
        Host: (mount) => mount.host,
        Protocol: (mount) => mount.protocol,
        "Rights of": (mount) => mount.user,
        Hoard: hoardOf,
      }}
    />
  );
}

export function CreateMount({ view }: Props) {
  const { home } = useSession();
  const [, navigate] = useLocation();
  return (
    <Action
      primary={!view}
      label="Create a mount"
      run={(form) =>
        data(
          api.POST("/mounts", {
            params: { query: { project: view?.project ?? home } },
            body: { ...settings(form), protocol: form.choice("protocol", PROTOCOLS) },
          }),
        )
      }
      after={({ id }) => navigate(`/mounts/${id}`)}
    >
      <p>Whoever mounts it has your rights to the view's branches.</p>
      <MountFields view={view?.name} />
      <Select name="protocol" label="Protocol" choices={PROTOCOLS} />
    </Action>
  );
}
