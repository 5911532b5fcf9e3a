import type { Schemas } from "../../api/client";
import { Input } from "../../ui/fields";
import type { Entries } from "../../ui/form";
import { Rows, rowsOf } from "../../ui/rows";
import { byPlace, Table } from "../../ui/table";

export type Grant = Schemas["GrantOut"];
/** The words for each letter of one kind of ACL. */
export type Rights = Record<string, string>;

export function Grants(props: { label: string; acl: Grant[]; rights: Rights; empty: string }) {
  return (
    <Table
      label={props.label}
      rows={props.acl}
      identify={byPlace}
      empty={props.empty}
      columns={{
        Who: (grant) => <code>{grant.principal}</code>,
        May: (grant) => Array.from(grant.rights, (letter) => props.rights[letter]).join(", "),
      }}
    />
  );
}

export function GrantFields({ acl, rights }: { acl: Grant[]; rights: Rights }) {
  const blank = { principal: "", rights: Object.keys(rights)[0] ?? "" };
  return (
    <Rows name="acl" noun="grant" initial={acl} blank={blank}>
      {(grant, prefix) => (
        <>
          <Input
            name={`${prefix}.principal`}
            label="Who"
            placeholder="user:NAME, project:NAME or everyone"
            defaultValue={grant.principal}
            required
          />
          <div className="row">
            {Object.entries(rights).map(([letter, words]) => (
              <label key={letter} className="box">
                <input
                  type="checkbox"
                  name={`${prefix}.${letter}`}
                  defaultChecked={grant.rights.includes(letter)}
                />{" "}
                {words}
              </label>
            ))}
          </div>
        </>
      )}
    </Rows>
  );
}

export function grantsOf(form: Entries, rights: Rights): Grant[] {
  return rowsOf(form, "acl", (prefix) => {
    const principal = form.text(`${prefix}.principal`);
    const ticked = Object.keys(rights).filter((letter) => form.flag(`${prefix}.${letter}`));
    if (!ticked.length) throw new Error(`Give ${principal} a right, or remove that grant.`);
    return { principal, rights: ticked.join("") };
  });
}
