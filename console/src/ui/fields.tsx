import { type ComponentProps, type ReactNode, useContext, useId } from "react";
import { Faults } from "./form";
import { MIB } from "./format";

interface Labelled {
  name: string;
  label: string;
  hint?: ReactNode;
}

function useField({ name, label, hint }: Labelled) {
  const id = useId();
  const fault = useContext(Faults)[name];
  return {
    control: { id, name, "aria-invalid": !!fault, "aria-describedby": `${id}-note` },
    caption: <label htmlFor={id}>{label}</label>,
    note: (
      <small id={`${id}-note`} className={fault ? "fault" : undefined}>
        {fault ?? hint}
      </small>
    ),
  };
}

export function Input({ name, label, hint, ...rest }: Labelled & ComponentProps<"input">) {
  const { control, caption, note } = useField({ name, label, hint });
  const autoComplete = rest.type === "password" ? "new-password" : "off";
  return (
    <div className={rest.type === "checkbox" ? "field check" : "field"}>
      {caption}
      <input autoComplete={autoComplete} spellCheck={false} {...control} {...rest} />
      {note}
    </div>
  );
}

export function Check(props: Labelled & ComponentProps<"input">) {
  return <Input type="checkbox" {...props} />;
}

/** Entered in MiB a second. */
export function RateInput(props: Labelled & { bytes?: number | null; placeholder?: string }) {
  const { label, bytes, placeholder = "No limit", ...rest } = props;
  return (
    <Input
      {...rest}
      label={`${label}, MiB/s`}
      type="number"
      step="any"
      placeholder={placeholder}
      defaultValue={bytes ? bytes / MIB : ""}
    />
  );
}

export function Lines({ name, label, hint, ...rest }: Labelled & ComponentProps<"textarea">) {
  const { control, caption, note } = useField({ name, label, hint });
  return (
    <div className="field">
      {caption}
      <textarea rows={4} spellCheck={false} {...control} {...rest} />
      {note}
    </div>
  );
}

export type Choice = string | readonly [value: string, text: string];

export function Select(
  props: Labelled & ComponentProps<"select"> & { choices: readonly Choice[] },
) {
  const { name, label, hint, choices, ...rest } = props;
  const { control, caption, note } = useField({ name, label, hint });
  return (
    <div className="field">
      {caption}
      <select {...control} {...rest}>
        {choices.map((choice) => {
          const [value, text] = typeof choice === "string" ? [choice, choice] : choice;
          return (
            <option key={value} value={value}>
              {text}
            </option>
          );
        })}
      </select>
      {note}
    </div>
  );
}

export function Boxes(props: Labelled & { choices: readonly string[] }) {
  return (
    props.choices.length > 0 && (
      <fieldset className="field">
        <legend>{props.label}</legend>
        <div className="row">
          {props.choices.map((choice) => (
            <label key={choice} className="box">
              <input type="checkbox" name={props.name} value={choice} /> {choice}
            </label>
          ))}
        </div>
        <Note {...props} />
      </fieldset>
    )
  );
}

function Note(props: Labelled) {
  return useField(props).note;
}

export function More({ title, children }: { title: string; children: ReactNode }) {
  return (
    <details>
      <summary>{title}</summary>
      <div className="stack">{children}</div>
    </details>
  );
}
