import { Link } from "wouter";
import { api } from "../../api/client";
import { Page } from "../../ui/page";
import { PagedTable, TextFilter, usePage } from "../../ui/table";
import { useUrl } from "../../ui/url";
import { When } from "../../ui/values";

export function DenialList() {
  return (
    <Page title="Denials">
      <Denials />
    </Page>
  );
}

export function Denials({ of }: { of?: { project: string; service?: string; policy?: string } }) {
  const [{ instance, label }] = useUrl();
  const page = usePage(`denials of ${JSON.stringify(of)}`, (query) =>
    api.GET("/denials", { params: { query: { ...query, instance, label, ...of } } }),
  );
  return (
    <>
      <div className="row filters">
        <TextFilter label="Path" />
        <TextFilter name="instance" label="Instance" />
        <TextFilter name="label" label="Label" />
      </div>
      <PagedTable
        label="denials"
        page={page}
        empty="No file service has refused a labelled file."
        columns={{
          Time: (row) => <When at={row.created_at} />,
          Instance: (row) => row.instance,
          Access: (row) => row.access,
          File: (row) => <code className="digest">{`${row.tag}:${row.path}`}</code>,
          Label: (row) => row.label,
          Service: !of?.service && ((row) => row.service),
          Times: (row) => row.count,
          Actions: (row) => (
            <Link href={`/denials/${row.id}`} aria-label={`Why was ${row.path} denied?`}>
              Why?
            </Link>
          ),
        }}
      />
    </>
  );
}
