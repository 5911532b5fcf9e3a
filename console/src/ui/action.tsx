import { type ReactNode, useEffect, useId, useLayoutEffect, useRef, useState } from "react";
import { Form, type FormProps } from "./form";

export function Dialog(props: { title: string; close: () => void; children: ReactNode }) {
  const dialog = useRef<HTMLDialogElement>(null);
  const id = useId();
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    // Closing, unlike removing, gives the focus back to what opened it.
    return () => element?.close();
  }, []);
  useEffect(() => {
    // Going back or forward may put another thing in the place of the one that it is about.
    const cancel = () => dialog.current?.dispatchEvent(new Event("cancel"));
    addEventListener("popstate", cancel);
    return () => removeEventListener("popstate", cancel);
  }, []);
  return (
    <dialog ref={dialog} aria-labelledby={id} onCancel={props.close}>
      <h2 id={id}>{props.title}</h2>
      {props.children}
    </dialog>
  );
}

interface ActionProps<T> extends Omit<FormProps<T>, "submit" | "cancel"> {
  label: string;
  /** What it acts on, for the dialog's title. */
  of?: string;
  primary?: boolean;
  /** Shown in the dialog afterwards. Without it, success closes the dialog. */
  outcome?: (result: T) => ReactNode;
}

/** A button, and the dialog that asks for its fields or says what will be lost. */
export function Action<T>({ label, of, primary, outcome, after, ...form }: ActionProps<T>) {
  const [open, setOpen] = useState(false);
  const [shown, setShown] = useState<ReactNode>(null);
  const title = of ? `${label} ${of}` : label;

  function close() {
    setOpen(false);
    setShown(null);
  }

  function finish(result: T) {
    if (outcome) setShown(outcome(result));
    else close();
    after?.(result);
  }

  return (
    <>
      <button
        type="button"
        aria-label={title}
        className={primary ? "primary" : form.danger ? "wary" : undefined}
        onClick={() => setOpen(true)}
      >
        {label}
      </button>
      {open && (
        <Dialog title={title} close={close}>
          {shown ? (
            <div className="stack">
              {shown}
              <div className="row buttons">
                <button type="button" className="primary" ref={focus} onClick={close}>
                  Done
                </button>
              </div>
            </div>
          ) : (
            <Form {...form} submit={label} after={finish} cancel={close} />
          )}
        </Dialog>
      )}
    </>
  );
}

/** A part of a dialog that keeps the value that it opened with, whatever the page reads later. */
export function AsOpened<T>(props: { value: T; children: (value: T) => ReactNode }) {
  return props.children(useState(props.value)[0]);
}

function focus(button: HTMLButtonElement | null): void {
  button?.focus();
}
