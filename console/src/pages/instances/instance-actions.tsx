import { useLocation } from "wouter";
import { api } from "../../api/client";
import { useSession } from "../../shell/session";
import { Action } from "../../ui/action";
import { Check, Input, Lines, Select } from "../../ui/fields";
import type { Entries } from "../../ui/form";
import { MIB, words } from "../../ui/format";
import { oneOf } from "../../ui/url";
import { chosenImage, ImageChoice, imageOf } from "../images/image-choice";
import { FillRate, FORCE, KeyChoice, LatencyBound, METHODS } from "./instance-fields";
import type { Instance } from "./instance-list";

function settings(form: Entries) {
  return {
    name: form.text("name"),
    tags: form.list("tags"),
    protected: form.flag("protected"),
    fill_bytes_per_second: form.number("fill_bytes_per_second", MIB) ?? null,
    latency_bound_ms: form.number("latency_bound_ms"),
  };
}

function reinstallation(form: Entries) {
  const keys = form.list("ssh_keys");
  return {
    image: chosenImage(form),
    method: oneOf(METHODS, form.text("method")),
    ssh_keys: keys.length ? keys : undefined,
    user_data: form.flag("no_user_data") ? "" : form.raw("user_data") || undefined,
    force: form.flag("force"),
  };
}

export function InstanceActions({ instance }: { instance: Instance }) {
  const { can } = useSession();
  const [, navigate] = useLocation();
  const params = { path: { instance: instance.id } };
  const { name, actions } = instance;
  const isVm = instance.kind === "vm";
  return (
    <>
      {can("member", instance.project) && (
        <Action
          label="Edit"
          of={name}
          run={(form) =>
            api.PATCH("/instances/{instance}", { params, body: form.edited(settings) })
          }
        >
          <Input name="name" label="Name" defaultValue={name} required />
          <Input name="tags" label="Tags" defaultValue={instance.tags.join(", ")} />
          {!isVm && <FillRate bytes={instance.fill_bytes_per_second} />}
          {!isVm && <LatencyBound present={instance.latency_bound_ms} />}
          <Check
            name="protected"
            label="Protect it from delete and reinstall"
            defaultChecked={instance.protected}
          />
        </Action>
      )}
      {(["start", "unrescue"] as const).map(
        (verb) =>
          actions.includes(verb) && (
            <Action
              key={verb}
              label={words(verb)}
              of={name}
              run={() => api.POST(`/instances/{instance}/${verb}`, { params })}
            >
              <p>It boots its own OS.</p>
            </Action>
          ),
      )}
      {(["stop", "reboot"] as const).map(
        (verb) =>
          actions.includes(verb) && (
            <Action
              key={verb}
              label={words(verb)}
              of={name}
              run={(form) =>
                api.POST(`/instances/{instance}/${verb}`, {
                  params,
                  body: { force: form.flag("force") },
                })
              }
            >
              {FORCE}
            </Action>
          ),
      )}
      {actions.includes("rescue") && (
        <Action
          label="Rescue"
          of={name}
          run={(form) =>
            api.POST("/instances/{instance}/rescue", {
              params,
              body: { password: form.raw("password") },
            })
          }
        >
          <p>It restarts into a system that runs from memory. Its disks are left alone.</p>
          <Input name="password" label="Password for that system" type="password" required />
        </Action>
      )}
      {actions.includes("capture") && (
        <Action
          label="Capture"
          of={name}
          run={(form) =>
            api.POST("/instances/{instance}/capture", {
              params,
              body: { image: form.text("image") },
            })
          }
        >
          <p>Its OS disk becomes an image's next version, without the config drive.</p>
          <Input name="image" label="Image" defaultValue={instance.image ?? ""} required />
        </Action>
      )}
      {actions.includes("reinstall") && (
        <Action
          danger
          label="Reinstall"
          of={name}
          run={(form) =>
            api.POST("/instances/{instance}/reinstall", { params, body: reinstallation(form) })
          }
        >
          <p>
            {isVm
              ? "Everything on its disk is lost. It keeps its host, addresses, views and snapshots."
              : "Everything on its OS disk is lost. It keeps its node, addresses and other disks."}
          </p>
          <ImageChoice project={instance.project} present={imageOf(instance)} />
          <KeyChoice project={instance.project} hint="With none ticked, those that it has." />
          <Lines name="user_data" label="User data" hint="Empty keeps what it has." />
          <Check name="no_user_data" label="Remove its user data" />
          {!isVm && (
            <Select name="method" label="Method" choices={[["", "As before"], ...METHODS]} />
          )}
          {FORCE}
        </Action>
      )}
      {can("operator") && instance.method === "adopted" && instance.phase === "bare-metal" && (
        <Action
          label="Disown"
          of={name}
          run={() => api.POST("/instances/{instance}/disown", { params })}
          after={() => navigate("/instances")}
        >
          <p>The instance is removed. Its server runs on untouched, as an adopted node.</p>
        </Action>
      )}
      {actions.includes("delete") && (
        <Action
          danger
          label="Delete"
          of={name}
          run={() => api.DELETE("/instances/{instance}", { params })}
          after={() => navigate("/instances")}
        >
          <p>
            Everything on {isVm ? "its disk" : `all disks of ${instance.node ?? "its node"}`} is
            erased, and its addresses are given up unless they are reserved. This cannot be undone.
            {isVm && " Its snapshots and views stay."}
          </p>
        </Action>
      )}
    </>
  );
}
