import { useMutation } from "@tanstack/react-query";
import { createContext, type ReactNode, useEffect, useRef, useState } from "react";
import { ApiError } from "../api/client";
import { refresh } from "../api/queries";
import { Notice } from "./page";
import { oneOf } from "./url";

/** What was entered, by each field's name. Fields are named as the API names them. */
export class Entries {
  constructor(
    private readonly form: FormData,
    private readonly opening = form,
  ) {}

  /** The part of a body that the user changed, so that an edit undoes nobody else's. */
  edited<T extends object>(read: (form: Entries) => T): Partial<T> {
    const before = new Map(Object.entries(read(new Entries(this.opening))));
    const changes = Object.entries(read(this)).filter(
      ([name, value]) => JSON.stringify(value) !== JSON.stringify(before.get(name)),
    );
    return Object.fromEntries(changes) as Partial<T>;
  }

  raw(name: string): string {
    const value = this.form.get(name);
    return typeof value === "string" ? value : "";
  }

  text(name: string): string {
    return this.raw(name).trim();
  }

  optional(name: string): string | undefined {
    return this.text(name) || undefined;
  }

  number(name: string, unit = 1): number | undefined {
    return this.text(name) ? Math.round(Number(this.text(name)) * unit) : undefined;
  }

  flag(name: string): boolean {
    return this.form.has(name);
  }

  choice<T extends string>(name: string, choices: readonly T[]): T {
    const chosen = oneOf(choices, this.raw(name));
    if (chosen === undefined) throw new Error(`Choose the ${name}.`);
    return chosen;
  }

  /** The ticked boxes of that name, or a text split at its commas. */
  list(name: string): string[] {
    const texts = this.form.getAll(name).filter((value) => typeof value === "string");
    const parts = texts.flatMap((text) => text.split(/[,\n]/));
    return parts.map((part) => part.trim()).filter(Boolean);
  }

  file(name: string): File {
    return this.form.get(name) as File;
  }
}

/** For a field's name, what the API said against it. */
export const Faults = createContext<Record<string, string>>({});

/** Gives `tags.0` to the field `tags`. What has no field is left over, for the form itself. */
export function place(error: Error, names: string[]): [Record<string, string>, string] {
  const faults = error instanceof ApiError ? error.faults : [];
  const placed: Record<string, string> = {};
  let whole = faults.length > 0;
  for (const { field, message } of faults) {
    const name = names.find((one) => `${field}.`.startsWith(`${one}.`));
    if (name) placed[name] = message;
    else whole = false;
  }
  return [placed, whole ? "" : error.message];
}

export interface FormProps<T> {
  submit: string;
  danger?: boolean;
  run: (entries: Entries) => Promise<T>;
  after?: (result: T) => void;
  changed?: (entries: Entries) => void;
  cancel?: () => void;
  children?: ReactNode;
}

export function Form<T>({ submit, danger, run, after, changed, cancel, children }: FormProps<T>) {
  const form = useRef<HTMLFormElement>(null);
  const opening = useRef<FormData>(undefined);
  useEffect(() => {
    opening.current = new FormData(form.current ?? undefined);
  }, []);
  const [[faults, rest], setFailure] = useState<ReturnType<typeof place>>([{}, ""]);
  const request = useMutation({
    mutationFn: run,
    onMutate: () => setFailure([{}, ""]),
    onSuccess: (result) => after?.(result),
    // After the page has changed, so that what was just deleted is not read again.
    onSettled: () => void setTimeout(refresh),
    onError(error) {
      const fields = form.current?.querySelectorAll<HTMLInputElement>("[name]") ?? [];
      const names = Array.from(fields, (field) => field.name);
      setFailure(place(error, names));
    },
  });
  useEffect(() => {
    const first = form.current?.querySelector<HTMLElement>(`[name="${Object.keys(faults)[0]}"]`);
    first?.closest("details")?.setAttribute("open", "");
    first?.focus();
  }, [faults]);
  return (
    <form
      ref={form}
      onChange={(event) => changed?.(new Entries(new FormData(event.currentTarget)))}
      onSubmit={(event) => {
        event.preventDefault();
        const entries = new Entries(new FormData(event.currentTarget), opening.current);
        if (!request.isPending) request.mutate(entries);
      }}
    >
      <Faults value={faults}>{children}</Faults>
      <Notice>{rest}</Notice>
      <div className="row buttons">
        {cancel && (
          <button type="button" onClick={cancel}>
            Close
          </button>
        )}
        <button type="submit" className={danger ? "danger" : "primary"}>
          {request.isPending ? "Working…" : submit}
        </button>
      </div>
    </form>
  );
}
