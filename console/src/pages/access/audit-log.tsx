import { api } from "../../api/client";
import { Page } from "../../ui/page";
import { PagedTable, TextFilter, usePage } from "../../ui/table";
import { useUrl } from "../../ui/url";
import { State, When } from "../../ui/values";

export function AuditLog() {
  const [{ actor, operation, since }] = useUrl();
  const page = usePage("audit", (query) =>
    api.GET("/audit-entries", { params: { query: { ...query, actor, operation, since } } }),
  );
  return (
    <Page title="Audit log">
      <div className="row filters">
        <TextFilter label="Resource" />
        <TextFilter name="actor" label="User" />
        <TextFilter name="operation" label="Operation" />
        <TextFilter name="since" label="Since" type="date" />
      </div>
      <PagedTable
        label="audit entries"
        page={page}
        empty="Nobody has changed anything yet. Each write will be listed here."
        columns={{
          Time: (entry) => <When at={entry.created_at} />,
          User: (entry) => entry.actor,
          Operation: (entry) => <code>{entry.operation}</code>,
          Resource: (entry) => entry.resource_name,
          Outcome: ({ code }) => <State value={code || "ok"} tone={code ? "bad" : "good"} />,
          From: (entry) => `${entry.address}${entry.token_id ? ", by token" : ""}`,
          Note: (entry) => entry.fields.join(", "),
        }}
      />
    </Page>
  );
}
