import { api } from "../../api/client";
import { useApi } from "../../api/queries";
import { Action } from "../../ui/action";
import { size } from "../../ui/format";
import { Card } from "../../ui/page";
import { Table } from "../../ui/table";
import { State, When } from "../../ui/values";
import type { Branch } from "./branch";

/** Those under way, and the latest if it failed. One that is done is in the history. */
export function Imports({ branch }: { branch: Branch }) {
  const path = { branch: branch.id };
  const { data: jobs } = useApi(
    ["imports", branch.id],
    () => api.GET("/branches/{branch}/imports", { params: { path, query: { limit: 20 } } }),
    ({ items }) => items.some(({ actions }) => actions.length) && 2,
  );
  const rows = jobs?.items.filter(({ actions, error }, age) => actions.length || (error && !age));
  return (
    !!rows?.length && (
      <Card title="Imports">
        <Table
          label="imports"
          rows={rows}
          columns={{
            Began: (job) => <When at={job.created_at} />,
            By: (job) => job.user,
            State: (job) => <State value={job.state} />,
            Received: (job) => size(job.received_bytes),
            Note: (job) => job.error?.message,
            Actions: ({ id, actions }) =>
              actions.includes("cancel") &&
              branch.actions.includes("write") && (
                <Action
                  danger
                  label="Cancel"
                  of="the import"
                  run={() =>
                    api.POST("/branches/{branch}/imports/{branch_import}/cancel", {
                      params: { path: { ...path, branch_import: id } },
                    })
                  }
                >
                  <p>What has arrived so far is lost.</p>
                </Action>
              ),
          }}
        />
      </Card>
    )
  );
}
