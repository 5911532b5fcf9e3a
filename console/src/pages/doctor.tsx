import { api } from "../api/client";
import { useApi } from "../api/queries";
import { Loaded, Page } from "../ui/page";
import { byPlace, Table } from "../ui/table";
import { State } from "../ui/values";

const TONES = { ok: "good", warning: "warn", failed: "bad" } as const;
const EVERY_SECONDS = 30;

export function Doctor() {
  const query = useApi(
    ["diagnosis"],
    () => api.GET("/diagnosis"),
    () => EVERY_SECONDS,
  );
  return (
    <Page title="Doctor">
      <Loaded query={query}>
        {({ findings }) => (
          <Table
            label="findings"
            rows={findings}
            identify={byPlace}
            empty="Nothing was checked."
            columns={{
              Finding: (row) => <span className="sentence">{row.summary}</span>,
              Status: (row) => <State value={row.status} tone={TONES[row.status]} />,
              Subject: (row) => row.subject,
              Remedy: (row) => row.remedy && <span className="sentence">{row.remedy}</span>,
            }}
          />
        )}
      </Loaded>
    </Page>
  );
}
