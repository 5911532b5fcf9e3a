import type { UseQueryResult } from "@tanstack/react-query";
import type { ReactNode } from "react";
import { Link, useLocation } from "wouter";
import { isPassing } from "../api/queries";
import { useUrl } from "./url";

interface PageProps {
  title: string;
  /** The title of the list that this page lies beneath. */
  under?: string;
  badges?: ReactNode;
  actions?: ReactNode;
  children: ReactNode;
}

export function Page({ title, under, badges, actions, children }: PageProps) {
  const [path] = useLocation();
  return (
    <>
      <title>{`${title} · Falsework`}</title>
      <div className="page-head">
        <div className="row">
          {under && (
            <Link className="crumb" href={`/${path.split("/")[1]}`}>
              {under}
            </Link>
          )}
          <h1>{title}</h1>
          {badges}
        </div>
        <div className="row">{actions}</div>
      </div>
      {children}
    </>
  );
}

export function Card(props: { title: string; actions?: ReactNode; children: ReactNode }) {
  return (
    <section className="card">
      <div className="card-head">
        <h2>{props.title}</h2>
        <div className="row">{props.actions}</div>
      </div>
      {props.children}
    </section>
  );
}

export function Notice(props: { tone?: "bad" | "warn" | "good"; children: ReactNode }) {
  const { tone = "bad", children } = props;
  return children ? (
    <div className={`notice ${tone}`} role={tone === "bad" ? "alert" : "status"}>
      {children}
    </div>
  ) : null;
}

export function Empty({ children }: { children: ReactNode }) {
  return <p className="empty">{children}</p>;
}

/** Through a passing fault it keeps showing what it last had. */
export function Loaded<T>(props: { query: UseQueryResult<T>; children: (value: T) => ReactNode }) {
  const { data, error, refetch } = props.query;
  if (error && (data === undefined || !isPassing(error))) {
    return (
      <Notice>
        {error.message}{" "}
        <button type="button" onClick={() => void refetch()}>
          Try again
        </button>
      </Notice>
    );
  }
  if (data === undefined) {
    return (
      <p className="empty" role="status" aria-busy>
        Loading…
      </p>
    );
  }
  return props.children(data);
}

/** The first tab is the default. One that is `false` is left out. */
export function Tabs({ tabs }: { tabs: Record<string, ReactNode> }) {
  const [url, change] = useUrl();
  const names = Object.keys(tabs).filter((name) => tabs[name] !== false);
  const shown = names.find((name) => name.toLowerCase() === url.tab) ?? names[0] ?? "";
  return (
    <>
      <nav className="tabs" aria-label="Views">
        {names.map((name) => (
          <button
            type="button"
            key={name}
            aria-current={name === shown}
            onClick={() => change({ tab: name.toLowerCase() })}
          >
            {name}
          </button>
        ))}
      </nav>
      <div className="stack" key={shown}>
        {tabs[shown]}
      </div>
    </>
  );
}
