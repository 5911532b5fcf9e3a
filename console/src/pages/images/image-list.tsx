import { useState } from "react";
import { Link } from "wouter";
import { api, data, type Schemas } from "../../api/client";
import { useApi } from "../../api/queries";
import { visibilityValues } from "../../api/schema";
import { useSession } from "../../shell/session";
import { Action } from "../../ui/action";
import { Input } from "../../ui/fields";
import type { Entries } from "../../ui/form";
import { percent, size } from "../../ui/format";
import { Card, Page } from "../../ui/page";
import { ChoiceFilter, PagedTable, Table, TextFilter, usePage } from "../../ui/table";
import { oneOf, useUrl } from "../../ui/url";
import { Progress, State, When } from "../../ui/values";
import { upload } from "./upload";

export function saved({ size_bytes, data_bytes }: { size_bytes: number; data_bytes: number }) {
  const holes = Math.max(0, size_bytes - data_bytes);
  return `${size(holes)} (${percent(holes, size_bytes)})`;
}

export function ImageList() {
  const { can } = useSession();
  const visibility = oneOf(visibilityValues, useUrl()[0].visibility);
  const page = usePage("images", (query) =>
    api.GET("/images", { params: { query: { ...query, visibility } } }),
  );
  return (
    <Page title="Images" actions={can("member") && <Importing />}>
      <div className="row filters">
        <TextFilter />
        <ChoiceFilter name="visibility" label="Visibility" choices={visibilityValues} />
      </div>
      <PagedTable
        label="images"
        page={page}
        empty="There is no image yet. A member can upload a disk image, or import one from a URL."
        columns={{
          Name: (image) => <Link href={`/images/${image.id}`}>{image.name}</Link>,
          Version: (image) => image.version,
          Project: (image) => image.project,
          Visibility: (image) => <State value={image.visibility} />,
          Size: (image) => size(image.size_bytes),
          "Saved by holes": saved,
          Streams: (image) => (image.streamable ? "yes" : "no"),
          Note: (image) => image.warnings.join(" ") || image.description,
        }}
      />
      <Imports />
    </Page>
  );
}

function Importing() {
  const { home } = useSession();
  const [progress, setProgress] = useState<{ done: number; total: number }>();

  function begin(form: Entries, source: Partial<Schemas["ImageImportIn"]>) {
    const body = { name: form.text("name"), checksum: form.optional("checksum"), ...source };
    return data(api.POST("/image-imports", { params: { query: { project: home } }, body }));
  }

  async function send(form: Entries) {
    const file = form.file("file_bytes");
    const job = await begin(form, {
      file_bytes: file.size,
      file_name: file.name,
      resume_key: `${file.size}-${file.lastModified}`,
    });
    await upload(job, file, (done) => setProgress({ done, total: file.size })).finally(() =>
      setProgress(undefined),
    );
  }

  const fields = (
    <>
      <Input
        name="name"
        label="Name"
        hint={`In project ${home}. A name that is taken gets a new version.`}
        required
      />
      <Input
        name="checksum"
        label="Checksum"
        hint="Optional: a digest, or a checksum file's URL."
      />
    </>
  );
  return (
    <>
      <Action label="Import from a URL" run={(form) => begin(form, { url: form.text("url") })}>
        <Input name="url" label="URL" type="url" required />
        {fields}
      </Action>
      <Action primary label="Upload" of="an image" run={send}>
        <Input
          name="file_bytes"
          label="File"
          type="file"
          hint="Raw, qcow2, VMDK, VHD or VHDX; plain or compressed."
          required
        />
        {fields}
        {progress && <Progress label="Uploaded" {...progress} />}
      </Action>
    </>
  );
}

function Imports() {
  const { project, can } = useSession();
  const { data: jobs } = useApi(
    ["imports", project],
    () => api.GET("/image-imports", { params: { query: { project, limit: 20 } } }),
    ({ items }) => items.some(({ actions }) => actions.length) && 2,
  );
  return (
    !!jobs?.items.length && (
      <Card title="Recent imports">
        <Table
          label="imports"
          rows={jobs.items}
          columns={{
            Image: (job) => job.name,
            State: (job) => <State value={job.state} />,
            Progress: (job) => job.actions.length > 0 && <ImportProgress job={job} />,
            Began: (job) => <When at={job.created_at} />,
            Note: (job) => job.error?.message ?? (job.warnings.join(" ") || job.source),
            Actions: ({ id, name, actions, project }) =>
              actions.includes("cancel") &&
              can("member", project) && (
                <Action
                  danger
                  label="Cancel"
                  of={`the import of ${name}`}
                  run={() =>
                    api.POST("/image-imports/{image_import}/cancel", {
                      params: { path: { image_import: id } },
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

function ImportProgress({ job }: { job: Schemas["ImageImportOut"] }) {
  const [done, total] =
    job.state === "importing"
      ? [job.stage_done_bytes, job.stage_total_bytes]
      : [job.received_bytes, job.file_bytes];
  return (
    <>
      {total ? <Progress label="Imported" done={done} total={total} /> : size(done)} {job.stage}
    </>
  );
}
