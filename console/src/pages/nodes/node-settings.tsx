import { api, data, type Schemas } from "../../api/client";
import { useApi, whole } from "../../api/queries";
import { bondModeValues, portRoleValues } from "../../api/schema";
import { Action } from "../../ui/action";
import { type Choice, Input, Lines, Select } from "../../ui/fields";
import type { Entries } from "../../ui/form";
import { Card, Loaded } from "../../ui/page";
import { Table } from "../../ui/table";
import { oneOf } from "../../ui/url";

type Port = Schemas["PortOut"];

/** By id, because two projects may each have a network of one name. */
async function networkChoices(): Promise<Choice[]> {
  const all = await data(whole((query) => api.GET("/networks", { params: { query } })));
  const named = all.map(
    ({ id, name, project }) => [id, `${name} (${project ?? "shared"})`] as const,
  );
  return [["", "Whichever is asked for"], ...named];
}

export function Ports({ id }: { id: string }) {
  const params = { path: { node: id } };
  const query = useApi(["ports", id], async () => {
    const [{ ports }, networks] = await Promise.all([
      data(api.GET("/nodes/{node}/ports", { params })),
      networkChoices(),
    ]);
    return { data: { ports, networks } };
  });

  const put = (ports: Schemas["PortIn"][]) =>
    api.PUT("/nodes/{node}/ports", { params, body: { ports } });

  function save(ports: Port[], form: Entries) {
    const entered = ports.map(({ mac }, index) => ({
      mac,
      role: form.choice(`ports.${index}.role`, portRoleValues),
      network: form.optional(`ports.${index}.network`),
      bond: form.optional(`ports.${index}.bond`),
      bond_mode: oneOf(bondModeValues, form.text(`ports.${index}.bond_mode`)),
      switch_port: form.text(`ports.${index}.switch_port`),
    }));
    const added = form.list("added").map((mac) => ({ mac }));
    return put([...entered, ...added]);
  }

  return (
    <Loaded query={query}>
      {({ ports, networks }) => (
        <Card
          title="Ports"
          actions={
            <>
              {" "}
              <Action label="Edit ports" run={(form) => save(ports, form)}>
                {ports.map((port, index) => (
                  <PortFields
                    key={port.mac}
                    port={port}
                    at={`ports.${index}`}
                    networks={networks}
                  />
                ))}
                <Input
                  name="added"
                  label="More NICs"
                  hint="MACs that no inspection has found yet."
                />
              </Action>
              <Action danger label="Reset ports" run={() => put([])}>
                <p>Every port's role, network, bond and switch port is lost.</p>
              </Action>
            </>
          }
        >
          <Table
            label="ports"
            rows={ports}
            identify={({ mac }) => mac}
            empty="Inspect the node to find its NICs."
            columns={{
              MAC: (port) => <code>{port.mac}</code>,
              Role: (port) => port.role,
              Network: (port) => port.network,
              Bond: (port) => port.bond && `${port.bond} (${port.bond_mode})`,
              "Switch port": (port) => port.switch_port,
            }}
          />
        </Card>
      )}
    </Loaded>
  );
}

function PortFields({ port, at, networks }: { port: Port; at: string; networks: Choice[] }) {
  return (
    <fieldset className="field">
      <legend>
        <code>{port.mac}</code>
      </legend>
      <div className="pair">
        <Select
          name={`${at}.role`}
          label="Role"
          choices={portRoleValues}
          defaultValue={port.role}
        />
        <Select
          name={`${at}.network`}
          label="Network"
          choices={networks}
          defaultValue={port.network_id ?? ""}
        />
        <Input name={`${at}.bond`} label="Bond" defaultValue={port.bond ?? ""} />
        <Select
          name={`${at}.bond_mode`}
          label="Bond mode"
          choices={[["", "none"], ...bondModeValues]}
          defaultValue={port.bond_mode ?? ""}
        />
        <Input name={`${at}.switch_port`} label="Switch port" defaultValue={port.switch_port} />
      </div>
    </fieldset>
  );
}

export function Bios({ id }: { id: string }) {
  const params = { path: { node: id } };
  const query = useApi(["bios", id], () => api.GET("/nodes/{node}/bios", { params }));
  return (
    <Loaded query={query}>
      {({ settings, current }) => (
        <Card
          title="BIOS settings"
          actions={
            <Action
              label="Set"
              of="BIOS settings"
              run={async (form) =>
                api.PUT("/nodes/{node}/bios", {
                  params,
                  body: { settings: JSON.parse(form.text("settings")) as typeof settings },
                })
              }
            >
              <p>An available node is rebooted to apply them. Others get them when commissioned.</p>
              <Lines
                name="settings"
                label="Settings, as JSON"
                rows={10}
                defaultValue={JSON.stringify(settings, null, 2)}
              />
            </Action>
          }
        >
          <Table
            label="BIOS settings"
            rows={Object.keys({ ...settings, ...current }).map((name) => ({ name }))}
            identify={({ name }) => name}
            empty="None is set, and the BMC has told of none."
            columns={{
              Setting: ({ name }) => name,
              "Last read": ({ name }) => current?.[name],
              Wanted: ({ name }) => settings[name]?.toString(),
            }}
          />
        </Card>
      )}
    </Loaded>
  );
}
