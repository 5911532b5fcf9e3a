import { type ReactNode, useState } from "react";
import type { Entries } from "./form";

interface RowsProps<T> {
  /** The list's name in the API. A row's fields are named `<name>.<index>.<field>`. */
  name: string;
  noun: string;
  initial: T[];
  blank: T;
  children: (row: T, prefix: string) => ReactNode;
}

/** A list in a form, which can grow and shrink. */
export function Rows<T>({ name, noun, initial, blank, children }: RowsProps<T>) {
  const [rows, setRows] = useState(initial.map((value, key) => ({ key, value })));
  const added = { key: (rows.at(-1)?.key ?? 0) + 1, value: blank };
  return (
    <div className="rows">
      {rows.map(({ key, value }, index) => (
        <fieldset key={key} aria-label={`${noun} ${index + 1}`}>
          <input type="hidden" name={`row of ${name}`} value={`${name}.${index}`} />
          {children(value, `${name}.${index}`)}
          <button
            type="button"
            className="wary"
            aria-label={`Remove ${noun} ${index + 1}`}
            onClick={() => setRows(rows.filter((row) => row.key !== key))}
          >
            Remove
          </button>
        </fieldset>
      ))}
      <button type="button" onClick={() => setRows([...rows, added])}>
        Add {noun}
      </button>
    </div>
  );
}

/** What `read` makes of each of the rows that the form had when it was sent. */
export function rowsOf<T>(form: Entries, name: string, read: (prefix: string) => T): T[] {
  return form.list(`row of ${name}`).map(read);
}
