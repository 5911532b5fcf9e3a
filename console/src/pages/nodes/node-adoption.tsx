import { useLocation } from "wouter";
import { api, data } from "../../api/client";
import { useSession } from "../../shell/session";
import { Action } from "../../ui/action";
import { Input } from "../../ui/fields";
import type { Node } from "./node-actions";

export function NodeAdoption({ node }: { node: Node }) {
  const { home: project } = useSession();
  const [, navigate] = useLocation();
  if (node.state !== "enrolled" && node.state !== "adopted") return null;
  return (
    <Action
      label="Adopt its OS"
      of={`(${node.name})`}
      run={(form) =>
        data(
          api.POST("/instance-adoptions", {
            params: { query: { project } },
            body: {
              node: node.id,
              name: form.text("name"),
              addresses: form.list("addresses"),
              tags: form.list("tags"),
            },
          }),
        )
      }
      after={({ id }) => navigate(`/instances/${id}`)}
    >
      <p>
        The OS that it runs becomes a protected instance of project {project}, which can then be
        encrypted. The server is not touched.
      </p>
      <Input name="name" label="Instance's name" defaultValue={node.name} required />
      <Input
        name="addresses"
        label="Reserved addresses"
        hint="Those that its OS has, for health gates."
      />
      <Input name="tags" label="Tags" />
    </Action>
  );
}
