import { api } from "../../api/client";
import { useSession } from "../../shell/session";
import { Action } from "../../ui/action";
import { Input, Lines } from "../../ui/fields";
import type { Entries } from "../../ui/form";
import { Page } from "../../ui/page";
import { PagedTable, usePage } from "../../ui/table";
import { When } from "../../ui/values";

export function SshKeyList() {
  const { can, home } = useSession();
  const page = usePage("keys", (query) => api.GET("/ssh-keys", { params: { query } }));

  async function add(form: Entries) {
    const body = { name: form.text("name"), public_key: form.text("public_key") };
    if (/PRIVATE KEY|PuTTY-User-Key-File/.test(body.public_key)) {
      throw new Error("This is a private key, and was not sent. Paste the .pub file.");
    }
    return api.POST("/ssh-keys", { params: { query: { project: home } }, body });
  }

  return (
    <Page
      title="SSH keys"
      actions={
        can("member") && (
          <Action primary label="Add a key" run={add}>
            <Input name="name" label="Name" hint={`In project ${home}.`} required />
            <Lines name="public_key" label="Public key" placeholder="ssh-ed25519 …" required />
          </Action>
        )
      }
    >
      <PagedTable
        label="SSH keys"
        page={page}
        empty="There is no key. Add one before you create an instance, to be able to log in."
        columns={{
          Name: (key) => key.name,
          Project: (key) => key.project,
          Fingerprint: (key) => <code>{key.fingerprint}</code>,
          Added: (key) => <When at={key.created_at} />,
          Actions: ({ id, name, project }) =>
            can("member", project) && (
              <Action
                danger
                label="Delete"
                of={name}
                run={() => api.DELETE("/ssh-keys/{key}", { params: { path: { key: id } } })}
              >
                <p>New instances no longer get it. Those that have it keep it.</p>
              </Action>
            ),
        }}
      />
    </Page>
  );
}
