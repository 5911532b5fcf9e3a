import { useState } from "react";
import { useLocation } from "wouter";
import { api, type Schemas } from "../../api/client";
import { branchImportInFormatValues } from "../../api/schema";
import { Action } from "../../ui/action";
import { Check, Input, Select } from "../../ui/fields";
import type { Entries } from "../../ui/form";
import { Progress } from "../../ui/values";
import { nameOf, parentOf, within } from "../files/entry";
import type { FileProps } from "./acls";
import { type Branch, filePage } from "./branch";
import { Message } from "./branch-fields";
import { labelling, labelOf } from "./label";
import { upload } from "./upload";

export function edit(branch: Branch, form: Entries, ...edits: Schemas["FileEdit"][]) {
  return api.POST("/branches/{branch}/edits", {
    params: { path: { branch: branch.id } },
    body: { edits, message: form.text("message") },
  });
}

export function FileActions(props: FileProps) {
  const [, navigate] = useLocation();
  const { branch, file } = props;
  const { path, kind } = file;
  const loss = branch.kind === "unversioned" ? "It is lost for good." : "Old versions keep it.";
  return (
    <>
      {path !== "/" && (
        <>
          <Action
            label="Move"
            of={nameOf(path)}
            run={async (form) => {
              await edit(branch, form, { op: "move", path, to: form.raw("to") });
              navigate(filePage(branch.id, form.raw("to")));
            }}
          >
            <Input name="to" label="New path" defaultValue={path} pattern="/.+" required />
            <Message />
          </Action>
          <Action
            danger
            label="Remove"
            of={nameOf(path)}
            run={(form) => edit(branch, form, { op: "remove", path, recursive: true })}
            after={() => navigate(filePage(branch.id, parentOf(path)))}
          >
            <p>
              {kind === "directory" && "All that it holds goes with it."} {loss}
            </p>
            <Message />
          </Action>
        </>
      )}
      {(kind === "directory" || kind === "file") && (
        <Action
          label="Label"
          of={nameOf(path)}
          run={(form) => edit(branch, form, labelling(path, form.text("label")))}
        >
          <p>
            A file service's policy decides who may use what has a label. A directory's holds for
            all below it.
          </p>
          <Input
            name="label"
            label="Label"
            placeholder="None"
            pattern="[A-Za-z0-9][A-Za-z0-9._\-]*"
            hint="Letters, digits, dots, hyphens and underscores."
            defaultValue={labelOf(file)}
          />
          <Message />
        </Action>
      )}
      {kind === "directory" && (
        <Action
          label="New directory"
          run={(form) => edit(branch, form, { op: "mkdir", path: within(path, form.raw("name")) })}
        >
          <Input name="name" label="Name" required />
          <Message />
        </Action>
      )}
      {(kind === "directory" || kind === "file") && <Upload {...props} />}
    </>
  );
}

/** Into a directory, or in place of a file. */
function Upload({ branch, file: { path, kind } }: FileProps) {
  const [progress, setProgress] = useState<{ done: number; total: number }>();
  const isInto = kind === "directory";

  function send(form: Entries) {
    const file = form.file("file");
    const format = isInto ? form.choice("format", branchImportInFormatValues) : "file";
    const wish = {
      format,
      path: isInto && format === "file" ? within(path, file.name) : path,
      replace: form.flag("replace"),
      message: form.text("message"),
    };
    return upload(branch.id, wish, file, (done) => setProgress({ done, total: file.size })).finally(
      () => setProgress(undefined),
    );
  }

  return (
    <Action primary label="Upload" of={isInto ? `into ${path}` : `over ${nameOf(path)}`} run={send}>
      <Input name="file" label="File" type="file" required />
      {isInto && (
        <>
          <Select
            name="format"
            label="What to do with it"
            choices={[
              ["file", "Store it as it is"],
              ["tar", "Unpack it as a tar"],
              ["oci", "Unpack it as an OCI image layout"],
            ]}
          />
          <Check name="replace" label="When unpacking, remove what the archive lacks" />
        </>
      )}
      <Message />
      {progress && <Progress label="Uploaded" {...progress} />}
    </Action>
  );
}
