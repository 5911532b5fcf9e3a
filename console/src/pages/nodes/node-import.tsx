import { useMutation } from "@tanstack/react-query";
import { useLocation } from "wouter";
import { api, bytes, data, type Schemas } from "../../api/client";
import { Input } from "../../ui/fields";
import { Form } from "../../ui/form";
import { count } from "../../ui/format";
import { Empty, Notice, Page } from "../../ui/page";
import { byPlace, Table } from "../../ui/table";
import { Numbers, State } from "../../ui/values";

const MOST_ROWS_SHOWN = 1000;
const FATES: Schemas["RowOut"]["fate"][] = ["refused", "update", "create", "unchanged"];

function send(file: Blob, dry_run: boolean) {
  return data(api.POST("/node-imports", { params: { query: { dry_run } }, ...bytes(file) }));
}

export function NodeImport() {
  const [, navigate] = useLocation();
  const trial = useMutation({ mutationFn: (file: File) => send(file, true) });
  const { data: plan, variables: file } = trial;
  return (
    <Page title="Enrol from a file" under="Nodes">
      <div className="card">
        <Input
          name="file"
          label="A CSV, TSV or YAML file"
          type="file"
          hint="It needs name, bmc_address, bmc_username, bmc_password and mac. Choosing it changes nothing yet."
          // So that the same file can be chosen again, once it is mended.
          onClick={(event) => {
            event.currentTarget.value = "";
          }}
          onChange={({ target }) => target.files?.[0] && trial.mutate(target.files[0])}
        />
      </div>
      {trial.isPending && <Empty>Trying the file…</Empty>}
      <Notice>{trial.error?.message}</Notice>
      {plan && file && (
        <>
          <Numbers
            numbers={{
              New: plan.created,
              Changed: plan.updated,
              Unchanged: plan.unchanged,
              Refused: plan.refused,
            }}
          />
          <Notice tone="warn">{plan.warnings.join(" ")}</Notice>
          {plan.refused > 0 ? (
            <Notice>Mend the refused rows and choose the file again. Nothing was recorded.</Notice>
          ) : (
            <Form
              submit={`Enrol ${count(plan.created + plan.updated, "node")}`}
              run={() => send(file, false)}
              after={() => navigate("/nodes")}
            />
          )}
          <Rows rows={plan.rows} />
        </>
      )}
    </Page>
  );
}

function Rows({ rows }: { rows: Schemas["RowOut"][] }) {
  const gravestFirst = rows.toSorted((a, b) => FATES.indexOf(a.fate) - FATES.indexOf(b.fate));
  return (
    <>
      <Table
        label="rows"
        rows={gravestFirst.slice(0, MOST_ROWS_SHOWN)}
        identify={byPlace}
        empty="The file has no rows."
        columns={{
          Row: (row) => row.row,
          Name: (row) => row.name,
          Fate: (row) => <State value={row.fate} />,
          Note: (row) =>
            row.errors.map(({ column, message }) => `${column}: ${message}`).join(" ") ||
            row.changes.join(", "),
        }}
      />
      {rows.length > MOST_ROWS_SHOWN && <p>And {rows.length - MOST_ROWS_SHOWN} more.</p>}
    </>
  );
}
