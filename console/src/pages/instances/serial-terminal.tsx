import { FitAddon } from "@xterm/addon-fit";
import { Terminal } from "@xterm/xterm";
import "@xterm/xterm/css/xterm.css";
import { useEffect, useRef, useState } from "react";
import { PREFIX } from "../../api/client";
import { State } from "../../ui/values";
import { allowSpanColours, documentWithNonce } from "./terminal-styles";

const REOPEN_MS = 2000;
const FRAME_BYTES = 16 * 1024;
/** The server refuses with 4000 plus an HTTP status. Those below 500 will not mend. */
const isFinal = (code: number) => code >= 4400 && code < 4500;

interface Status {
  state: string;
  message?: string;
  detail?: string | null;
}

/** Gives the function that ends the connection. */
function connect(id: string, terminal: Terminal, tell: (status: Status) => void): () => void {
  const url = `${location.origin.replace("http", "ws")}${PREFIX}/instances/${id}/console`;
  let socket: WebSocket;
  let reopening = 0;

  function open() {
    socket = new WebSocket(url);
    socket.binaryType = "arraybuffer";
    let replaying = false;
    let first = true;
    socket.onopen = () => terminal.reset();
    socket.onmessage = ({ data }: MessageEvent<string | ArrayBuffer>) => {
      if (typeof data === "string") return tell(JSON.parse(data) as Status);
      // The log comes first. Answers to the queries in it would reach the guest as keystrokes.
      if (first) terminal.options.disableStdin = replaying = true;
      first = false;
      terminal.write(new Uint8Array(data), () => {
        if (replaying) terminal.options.disableStdin = replaying = false;
      });
    };
    socket.onclose = ({ code, reason }) => {
      tell({ state: "unavailable", message: reason || "The connection is lost. Trying again…" });
      if (!isFinal(code)) reopening = window.setTimeout(open, REOPEN_MS);
    };
  }

  open();
  terminal.onData((keys) => {
    const bytes = new TextEncoder().encode(keys);
    for (let at = 0; at < bytes.length && socket.readyState === WebSocket.OPEN; at += FRAME_BYTES) {
      socket.send(bytes.subarray(at, at + FRAME_BYTES));
    }
  });
  return () => {
    clearTimeout(reopening);
    socket.onclose = socket.onmessage = null;
    socket.close();
  };
}

export default function SerialTerminal({ id }: { id: string }) {
  const screen = useRef<HTMLDivElement>(null);
  const [status, setStatus] = useState<Status>({ state: "connecting" });
  useEffect(() => {
    const element = screen.current as HTMLDivElement;
    allowSpanColours();
    const terminal = new Terminal({
      documentOverride: documentWithNonce(),
      fontFamily: "ui-monospace, Menlo, Consolas, DejaVu Sans Mono, monospace",
      fontSize: 13,
      scrollback: 10_000,
    });
    const fit = new FitAddon();
    terminal.loadAddon(fit);
    terminal.open(element);
    terminal.attachCustomKeyEventHandler((event) => !(event.key === "Tab" && event.shiftKey));
    const resizing = new ResizeObserver(() => fit.fit());
    resizing.observe(element);
    const disconnect = connect(id, terminal, setStatus);
    return () => {
      disconnect();
      resizing.disconnect();
      terminal.dispose();
    };
  }, [id]);
  return (
    <>
      <div className="row" role="status">
        <State value={status.state} /> {status.message} {status.detail}
        <small>Shift-Tab leaves the terminal.</small>
      </div>
      <div className="screen">
        <div ref={screen} />
      </div>
    </>
  );
}
