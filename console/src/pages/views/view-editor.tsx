import { api, type Schemas } from "../../api/client";
import { useApi, whole } from "../../api/queries";
import { attachmentModeValues } from "../../api/schema";
import { Input, Select } from "../../ui/fields";
import type { Entries } from "../../ui/form";
import { Rows, rowsOf } from "../../ui/rows";
import { nameFrom } from "../branches/branch";

type Attachment = Pick<Schemas["ViewAttachmentOut"], "at" | "branch_id" | "path" | "mode">;

const BLANK: Attachment = { at: "", branch_id: null, path: "/", mode: "read-write" };
const FIRST = [{ ...BLANK, at: "/" }];

/** Asked for before the dialog opens, so that its form is whole from the start. */
export function useBranches(project: string) {
  return useApi(["branches", project], () =>
    whole((query) => api.GET("/branches", { params: { query: { ...query, project } } })),
  );
}

export function AttachmentFields(props: {
  project: string;
  branches: Schemas["BranchOut"][];
  attachments?: Attachment[];
}) {
  const { project, branches, attachments = FIRST } = props;
  const choices = branches
    .filter(({ actions }) => actions.includes("read"))
    .map((branch) => [branch.id, nameFrom(project, branch)] as const);
  const unlisted = (id: string | null) =>
    id && !choices.some(([listed]) => listed === id) ? [[id, "Hidden or gone"] as const] : [];
  return (
    <Rows name="attachments" noun="attachment" initial={attachments} blank={BLANK}>
      {({ at, branch_id, path, mode }, prefix) => (
        <div className="pair">
          <Input name={`${prefix}.at`} label="At" placeholder="/home" defaultValue={at} required />
          <Select
            name={`${prefix}.mode`}
            label="Mode"
            choices={attachmentModeValues}
            defaultValue={mode}
          />
          <Select
            name={`${prefix}.branch`}
            label="Branch"
            choices={[["", "None: an empty directory"], ...unlisted(branch_id), ...choices]}
            defaultValue={branch_id ?? ""}
          />
          <Input name={`${prefix}.path`} label="Path in the branch" defaultValue={path} required />
        </div>
      )}
    </Rows>
  );
}

export function attachmentsOf(form: Entries): Schemas["ViewAttachmentIn"][] {
  return rowsOf(form, "attachments", (prefix) => ({
    at: form.raw(`${prefix}.at`),
    branch: form.optional(`${prefix}.branch`) ?? null,
    path: form.raw(`${prefix}.path`),
    mode: form.choice(`${prefix}.mode`, attachmentModeValues),
  }));
}
