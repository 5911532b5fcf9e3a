import { api, PREFIX } from "../../api/client";
import { useApi } from "../../api/queries";
import { useSession } from "../../shell/session";
import { Loaded, Page } from "../../ui/page";
import { byPlace, Table, TextFilter } from "../../ui/table";
import { address, useUrl } from "../../ui/url";
import { When } from "../../ui/values";

export function UsageView() {
  const { project } = useSession();
  const [{ since, until }] = useUrl();
  const query = { project, since, until };
  const usage = useApi(["usage", query], () => api.GET("/usage", { params: { query } }));
  return (
    <Page
      title="Usage"
      actions={
        <a className="button" href={address(`${PREFIX}/usage/export`, query)}>
          Export CSV
        </a>
      }
    >
      <div className="row filters">
        <TextFilter name="since" label="From" type="date" />
        <TextFilter name="until" label="Until" type="date" />
      </div>
      <Loaded query={usage}>
        {(report) => (
          <>
            <p className="muted">
              <When at={report.since} /> to <When at={report.until} />
            </p>
            <Table
              label="usage"
              rows={report.totals}
              identify={byPlace}
              empty="Nothing was held in this period. Choose another."
              columns={{
                Project: (row) => row.project,
                Resource: (row) => row.resource_type,
                Item: (row) => row.item,
                Count: (row) => row.resources,
                "Unit-hours": (row) => row.unit_hours.toFixed(2),
              }}
            />
          </>
        )}
      </Loaded>
    </Page>
  );
}
