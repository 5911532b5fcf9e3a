import { Link } from "wouter";
import { api, PREFIX } from "../../api/client";
import { useApi } from "../../api/queries";
import { More } from "../../ui/fields";
import { Card, Empty, Loaded, Notice } from "../../ui/page";
import { TextFilter, usePage } from "../../ui/table";
import { address, useUrl } from "../../ui/url";
import { State } from "../../ui/values";
import { Content } from "../files/content";
import { Attributes, Listing, Trail } from "../files/listing";
import { FileAcl, type FileProps, VersionAcl } from "./acls";
import { type Branch, contentUrl, filePage, hasPast } from "./branch";
import { FileActions } from "./file-actions";
import { Revisions } from "./history";
import { Imports } from "./imports";
import { labelOf } from "./label";

export function Files({ branch }: { branch: Branch }) {
  const [{ path = "/", at }] = useUrl();
  const query = useApi(["file", branch.id, path, at], () =>
    api.GET("/branches/{branch}/file", {
      params: { path: { branch: branch.id }, query: { path, at } },
    }),
  );
  const shown = query.data && !query.error && { branch, file: query.data, at };
  return (
    <>
      <div className="card-head">
        <Trail path={path} locate={(step) => filePage(branch.id, step, at)} />
        <div className="row">
          {hasPast(branch) && (
            <div className="filters">
              <TextFilter name="at" label="Version or time" />
            </div>
          )}
          {shown && <Download {...shown} />}
          {shown && !at && branch.actions.includes("write") && <FileActions {...shown} />}
        </div>
      </div>
      {at && (
        <Notice tone="warn">
          This is how it was at {/^\d+$/.test(at) ? `version ${at}` : at}.{" "}
          <Link href={filePage(branch.id, path)}>Show the newest.</Link>
        </Notice>
      )}
      <Loaded query={query}>
        {(file) => {
          const Shown = file.kind === "directory" ? Directory : File;
          return <Shown key={file.path} branch={branch} file={file} at={at} />;
        }}
      </Loaded>
      <Imports branch={branch} />
    </>
  );
}

function Download({ branch, file: { kind, path, rights }, at }: FileProps) {
  const archive = address(`${PREFIX}/branches/${branch.id}/archive`, { path, at });
  return (
    (kind === "file" || kind === "directory") &&
    rights.includes("r") && (
      <a
        className="button"
        href={kind === "file" ? contentUrl(branch.id, path, at) : archive}
        download
      >
        {kind === "file" ? "Download" : "Download as tar"}
      </a>
    )
  );
}

function Directory(props: FileProps) {
  return (
    <>
      {props.file.rights.includes("r") ? <Entries {...props} /> : <Closed />}
      <More title="This directory's attributes and ACLs">
        <About {...props} />
      </More>
    </>
  );
}

function Entries({ branch, file: { path }, at }: FileProps) {
  const page = usePage(`files of ${branch.id}`, ({ cursor }) =>
    api.GET("/branches/{branch}/files", {
      params: { path: { branch: branch.id }, query: { path, at, cursor } },
    }),
  );
  return (
    <Loaded query={page}>
      {({ items, next_cursor }) => (
        <Listing
          entries={items}
          next={next_cursor}
          locate={(inner) => filePage(branch.id, inner, at)}
          more={{
            ACL: ({ acl, rights }) =>
              rights.includes("r") ? (
                acl && <State value="own" />
              ) : (
                <State value="closed" tone="bad" />
              ),
          }}
        />
      )}
    </Loaded>
  );
}

function File(props: FileProps) {
  const { branch, file, at } = props;
  return (
    <>
      {!file.rights.includes("r") ? (
        <Closed />
      ) : (
        file.kind === "file" && <Content url={contentUrl(branch.id, file.path, at)} />
      )}
      <About {...props} />
      {hasPast(branch) && <Revisions branch={branch} path={file.path} />}
    </>
  );
}

function Closed() {
  return <Empty>Its ACLs do not let you read it.</Empty>;
}

function About(props: FileProps) {
  const { file } = props;
  const xattrs = Object.keys(file.xattrs).join(", ");
  return (
    <div className="columns">
      <Card title="Attributes">
        <Attributes
          entry={file}
          more={{
            Links: file.links,
            Label: labelOf(file),
            "Extended attributes": xattrs,
            "Written by": file.creator,
          }}
        />
      </Card>
      <div className="stack">
        <FileAcl {...props} />
        <VersionAcl {...props} />
      </div>
    </div>
  );
}
