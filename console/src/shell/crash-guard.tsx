import { Component, type ReactNode } from "react";
import { Notice } from "../ui/page";

/** Keeps the navigation when a page fails, as one does whose script an upgrade has replaced. */
export class CrashGuard extends Component<{ children: ReactNode }, { error?: Error }> {
  state: { error?: Error } = {};

  static getDerivedStateFromError(error: Error) {
    return { error };
  }

  render() {
    if (!this.state.error) return this.props.children;
    return (
      <Notice>
        This page could not be shown: {this.state.error.message}{" "}
        <button type="button" onClick={() => location.reload()}>
          Reload
        </button>
      </Notice>
    );
  }
}
