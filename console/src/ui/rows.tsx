import { type ReactNode, useState } from "react";
import type { Entries } from "./form";

interface RowsProps<T> {
  /** The list's name in the API. A row's fields are named `<name>.<index>.<field>`. */
  name: string;
  noun: string;
  initial: T[];
  blank: T;
  /** Whether the order has a meaning, so that a row can be moved. */
  ordered?: boolean;
  children: (row: T, prefix: string) => ReactNode;
}

/** A list in a form, which can grow and shrink. */
export function Rows<T>({ name, noun, initial, blank, ordered, children }: RowsProps<T>) {
  const [rows, setRows] = useState(initial.map((value, key) => ({ key, value })));
  const added = { key: Math.max(0, ...rows.map(({ key }) => key)) + 1, value: blank };

  function raise(index: number) {
    const swapped = rows.slice(index - 1, index + 1).reverse();
    setRows([...rows.slice(0, index - 1), ...swapped, ...rows.slice(index + 1)]);
  }

  return (
    <div className="rows">
      {rows.map(({ key, value }, index) => (
        <fieldset key={key} aria-label={`${noun} ${index + 1}`}>
          <input type="hidden" name={`row of ${name}`} value={`${name}.${index}`} />
          {children(value, `${name}.${index}`)}
          <div className="moves">
            {ordered && index > 0 && (
              <button
                type="button"
                aria-label={`Move up ${noun} ${index + 1}`}
                onClick={() => raise(index)}
              >
                Move up
              </button>
            )}
            <button
              type="button"
              className="wary"
              aria-label={`Remove ${noun} ${index + 1}`}
              onClick={() => setRows(rows.filter((row) => row.key !== key))}
            >
              Remove
            </button>
          </div>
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
