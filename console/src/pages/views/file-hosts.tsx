import { Link } from "wouter";
import { api } from "../../api/client";
import { Action } from "../../ui/action";
import { Page } from "../../ui/page";
import { PagedTable, usePage } from "../../ui/table";
import { State, When } from "../../ui/values";

export function FileHostList() {
  // No event says that a host has fallen silent.
  const page = usePage(
    "file hosts",
    ({ cursor, limit }) => api.GET("/file-hosts", { params: { query: { cursor, limit } } }),
    () => true,
  );
  return (
    <Page title="File hosts">
      <PagedTable
        label="file hosts"
        page={page}
        empty="No file host has reported yet. Run falsework-views on a machine to make it one."
        columns={{
          Name: (host) => host.name,
          State: ({ reachable }) => <State value={reachable ? "connected" : "unreachable"} />,
          Address: (host) => <code>{host.address}</code>,
          Port: (host) => host.port,
          Mounts: (host) => <Link href={`/mounts?host=${host.id}`}>{host.mount_count}</Link>,
          "Last heard": (host) => <When at={host.seen_at} />,
          Note: (host) => host.trouble,
          Actions: ({ id, name, mount_count }) =>
            !mount_count && (
              <Action
                danger
                label="Forget"
                of={name}
                run={() =>
                  api.DELETE("/file-hosts/{file_host}", { params: { path: { file_host: id } } })
                }
              >
                <p>Writes that it has yet to send may never land.</p>
              </Action>
            ),
        }}
      />
    </Page>
  );
}
