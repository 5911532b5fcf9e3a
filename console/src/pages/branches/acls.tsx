import { api, type Schemas } from "../../api/client";
import { useApi } from "../../api/queries";
import { useSession } from "../../shell/session";
import { Action, AsOpened } from "../../ui/action";
import { Card, Loaded } from "../../ui/page";
import { GrantFields, Grants, grantsOf } from "./acl-editor";
import { type Branch, hasPast } from "./branch";

const ON_A_BRANCH = { n: "read newest", w: "write", o: "read old", c: "control" };
const ON_A_FILE = { r: "read", w: "write", c: "control" };
const ON_A_VERSION = { r: "read", c: "control" };

export interface FileProps {
  branch: Branch;
  file: Schemas["FileDetailOut"];
  /** The version that is shown, if one was asked for. */
  at: string | undefined;
}

export function BranchAcl({ branch }: { branch: Branch }) {
  const params = { path: { branch: branch.id } };
  const query = useApi(["acl", branch.id], () => api.GET("/branches/{branch}/acl", { params }));
  const editor = query.data && branch.actions.includes("set-acl") && (
    <Action
      label="Set"
      of="the branch's ACL"
      run={(form) =>
        api.PUT("/branches/{branch}/acl", { params, body: { acl: grantsOf(form, ON_A_BRANCH) } })
      }
    >
      <p>
        Control is the right to change this list and the settings, and to delete the branch. Its
        maker and the project's admins always have it.
      </p>
      <GrantFields acl={query.data.acl} rights={ON_A_BRANCH} />
    </Action>
  );
  return (
    <Card title="Branch ACL" actions={editor}>
      <Loaded query={query}>
        {({ acl }) => (
          <Grants
            label="the branch's grants"
            acl={acl}
            rights={ON_A_BRANCH}
            empty="Only operators may read it."
          />
        )}
      </Loaded>
    </Card>
  );
}

export function FileAcl({ branch, file, at }: FileProps) {
  const own = { principal: `user:${useSession().caller.user}`, rights: "rwc" };
  const params = { path: { branch: branch.id }, query: { path: file.path } };
  const set = (body: Schemas["FileAclIn"]) =>
    api.PUT("/branches/{branch}/file-acl", { params, body });
  const editors = !at && branch.actions.includes("write") && file.rights.includes("c") && (
    <>
      {file.acl && (
        <Action label="Remove" of="the file's ACL" run={() => set({ acl: null })}>
          <p>The nearest directory above that has an ACL then governs it. With none, it is open.</p>
        </Action>
      )}
      <Action
        label="Set"
        of="the file's ACL"
        run={(form) => set({ acl: grantsOf(form, ON_A_FILE) })}
      >
        <p>
          This makes a new version, and old ones stay as open as they were. Keep control for
          yourself, or only an operator can undo it.
        </p>
        <GrantFields acl={file.acl ?? [own]} rights={ON_A_FILE} />
      </Action>
    </>
  );
  return (
    <Card title="File ACL" actions={editors}>
      <Grants
        label="the file's grants"
        acl={file.acl ?? []}
        rights={ON_A_FILE}
        empty={file.acl ? "Only operators may read it." : "It has none of its own."}
      />
    </Card>
  );
}

export function VersionAcl({ branch, file, at }: FileProps) {
  const { can } = useSession();
  const path = { branch: branch.id };
  const query = useApi(["version acl", branch.id, file.file_version], () =>
    api.GET("/branches/{branch}/version-acl", { params: { path, query: { path: file.path, at } } }),
  );
  const editor = query.data && can("member") && (
    <Action
      key={file.file_version}
      label="Set"
      of="the version's ACL"
      run={(form) =>
        api.PUT("/branches/{branch}/version-acl", {
          params: { path, query: { path: file.path, at: form.optional("at") } },
          body: { acl: grantsOf(form, ON_A_VERSION) },
        })
      }
    >
      <p>
        It holds at once in every fork and snapshot that has this version of the file. Its maker,{" "}
        {query.data.creator}, always has control.
      </p>
      <AsOpened value={at ?? (hasPast(branch) ? branch.version : "")}>
        {(version) => <input type="hidden" name="at" value={version} />}
      </AsOpened>
      <GrantFields acl={query.data.acl} rights={ON_A_VERSION} />
    </Action>
  );
  return (
    <Card title="Version ACL" actions={editor}>
      <Loaded query={query}>
        {({ acl }) => (
          <Grants
            label="the version's grants"
            acl={acl}
            rights={ON_A_VERSION}
            empty="Only operators may read it."
          />
        )}
      </Loaded>
    </Card>
  );
}
