import { useLocation } from "wouter";
import { api, data } from "../../api/client";
import { useSession } from "../../shell/session";
import { Action } from "../../ui/action";
import { Check, Input } from "../../ui/fields";
import { chosenImage, ImageChoice } from "../images/image-choice";
import { type Host, hostBody, HostFields, JoinToken } from "./host-fields";

export function HostActions({ host }: { host: Host }) {
  const { home } = useSession();
  const [, navigate] = useLocation();
  const { name, draining } = host;
  const path = { host: host.id };
  const params = { path };
  return (
    <>
      <Action
        label="Edit"
        of={name}
        run={(form) => api.PATCH("/hosts/{host}", { params, body: form.edited(hostBody) })}
      >
        <HostFields host={host} />
      </Action>
      {host.state === "joining" && !host.instance_id && (
        <Action
          label="Install"
          of={name}
          run={(form) =>
            api.POST("/hosts/{host}/install", {
              params: { path, query: { project: home } },
              body: {
                node: form.text("node"),
                image: chosenImage(form) ?? "",
                network: form.optional("network"),
              },
            })
          }
        >
          <p>
            The node gets a protected instance in project {home}, which joins as this host. Whoever
            can log in to it has every VM on it. The image must be Debian 12 or later.
          </p>
          <div className="pair">
            <Input name="node" label="Node" required />
            <Input name="network" label="Network" placeholder="The default" />
          </div>
          <ImageChoice project={home} />
        </Action>
      )}
      <Action
        key={String(draining)}
        label={draining ? "Resume" : "Drain"}
        of={name}
        run={() => api.PATCH("/hosts/{host}", { params, body: { draining: !draining } })}
      >
        <p>
          {draining
            ? "It takes VMs again. Those that have left stay where they are."
            : "It takes no more VMs. Each that runs is shut down, and started on another host. A service and its clients go together."}
        </p>
      </Action>
      <Action
        label="New token"
        of={`for ${name}`}
        run={() => data(api.POST("/hosts/{host}/token", { params }))}
        outcome={(renewed) => <JoinToken host={renewed} />}
      >
        <p>Whoever uses the token becomes this host. Any earlier token stops working.</p>
      </Action>
      <Action
        danger
        label="Delete"
        of={name}
        run={(form) =>
          api.DELETE("/hosts/{host}", { params: { path, query: { force: form.flag("force") } } })
        }
        after={() => navigate("/hosts")}
      >
        <p>It must have no VM, service or disk. Its agent is refused from then on.</p>
        {host.state === "unreachable" && (
          <p>Be sure that its VMs are off: the addresses of those that were deleted become free.</p>
        )}
        <Check name="force" label="Lose the writes to views that it has yet to land" />
      </Action>
    </>
  );
}
