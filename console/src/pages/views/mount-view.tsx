import { useState } from "react";
import { Link, useLocation } from "wouter";
import { api } from "../../api/client";
import { useApi } from "../../api/queries";
import { useSession } from "../../shell/session";
import { Action } from "../../ui/action";
import { Card, Loaded, Notice, Page } from "../../ui/page";
import { Table } from "../../ui/table";
import { Copyable, Facts, State } from "../../ui/values";
import { isSettling, type Mount, MountFields, settings } from "./mount-fields";
import { hoardOf } from "./mount-list";

const TONES = { none: "bad", read: "calm", write: "good" } as const;

export function MountView({ id }: { id: string }) {
  const { can } = useSession();
  const query = useApi(
    ["mount", id],
    () => api.GET("/mounts/{mount}", { params: { path: { mount: id } } }),
    (mount) => isSettling(mount) && 2,
  );
  return (
    <Loaded query={query}>
      {(mount) => (
        <Page
          title={mount.name}
          under="Mounts"
          badges={<State value={mount.state} />}
          actions={can("member", mount.project) && <Actions mount={mount} />}
        >
          <Notice tone="warn">
            {mount.state === "unreachable" &&
              `Its host, ${mount.host}, has stopped reporting. It may still serve what it has cached.`}
          </Notice>
          <div className="columns">
            <Card title="Details">
              <Facts
                facts={{
                  View: <Link href={`/views/${mount.view_id}`}>{mount.view}</Link>,
                  Project: mount.project,
                  Host: mount.host,
                  Protocol: mount.protocol,
                  Clients: mount.protocol === "nfs" && (mount.clients.join(", ") || "Any"),
                  "Rights of": mount.user,
                  Hoard: hoardOf(mount),
                }}
              />
            </Card>
            <Card title="How to mount it">
              <Instructions mount={mount} />
            </Card>
          </div>
          <Card title="What its client may do">
            <Table
              label="attachments"
              rows={mount.attachments}
              identify={({ at }) => at}
              empty="Its view is empty."
              columns={{
                At: ({ at }) => <code>{at}</code>,
                Mode: ({ mode }) => mode,
                Access: ({ access }) => <State value={access} tone={TONES[access]} />,
              }}
            />
          </Card>
        </Page>
      )}
    </Loaded>
  );
}

function Instructions({ mount: { protocol, source, options, socket, host } }: { mount: Mount }) {
  const [shown, setShown] = useState(false);
  if (protocol === "link")
    return <p>A file service serves it to its VM, which mounts it by its tag.</p>;
  if (protocol !== "nfs") {
    return socket ? (
      <>
        <p>Give the guest a vhost-user-fs device on this socket of {host}.</p>
        <Copyable text={socket} />
      </>
    ) : (
      <p className="muted">Its host has yet to make the socket.</p>
    );
  }
  if (!source)
    return <p className="muted">Its address is a secret, which only its maker is told.</p>;
  return (
    <>
      <p>The command holds a secret. Whoever has it can use the mount.</p>
      {shown ? (
        <Copyable text={`mount -t nfs -o ${options} ${source} /mnt`} />
      ) : (
        <div>
          <button type="button" onClick={() => setShown(true)}>
            Show the command
          </button>
        </div>
      )}
    </>
  );
}

function Actions({ mount }: { mount: Mount }) {
  const [, navigate] = useLocation();
  const params = { path: { mount: mount.id } };
  return (
    <>
      <Action
        label="Edit"
        of={mount.name}
        run={(form) => api.PATCH("/mounts/{mount}", { params, body: form.edited(settings) })}
      >
        <MountFields mount={mount} />
      </Action>
      <Action
        danger
        label="Delete"
        of={mount.name}
        run={() => api.DELETE("/mounts/{mount}", { params })}
        after={() => navigate("/mounts")}
      >
        <p>
          Its client is cut off, and its non-persistent and volatile files are lost. What it has
          written to branches still lands.
        </p>
      </Action>
    </>
  );
}
