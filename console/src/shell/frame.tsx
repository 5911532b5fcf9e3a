import { type ReactNode, useEffect, useRef, useState } from "react";
import { Link, useLocation } from "wouter";
import { api } from "../api/client";
import { useLiveUpdates } from "../api/live";
import { leave, useApi, whole } from "../api/queries";
import { Action } from "../ui/action";
import { Input } from "../ui/fields";
import { Icon } from "../ui/icon";
import { CrashGuard } from "./crash-guard";
import mark from "./mark.svg";
import { Palette } from "./palette";
import { GROUPS } from "./sections";
import { useSession } from "./session";
import { switchTheme } from "./theme";

interface Choosing {
  chooseProject: (name: string) => void;
}

export function Frame({ chooseProject, children }: Choosing & { children: ReactNode }) {
  const { can } = useSession();
  const [path] = useLocation();
  const lost = useLiveUpdates();
  const [menuOpen, setMenuOpen] = useState(false);
  const here = `/${path.split("/")[1]}`;
  const main = useArrival(path);
  return (
    <div className="frame">
      <header>
        <a className="skip" href="#main">
          Skip to the content
        </a>
        <Link href="/" className="brand">
          <img src={mark} alt="" /> Falsework
        </Link>
        <ProjectChoice chooseProject={chooseProject} />
        <Palette />
        <button type="button" className="bare" aria-label="Switch theme" onClick={switchTheme}>
          <Icon name="theme" />
        </button>
        <button
          type="button"
          className="bare menu-button"
          aria-label="Menu"
          aria-expanded={menuOpen}
          onClick={() => setMenuOpen(!menuOpen)}
        >
          <Icon name="menu" />
        </button>
      </header>
      <nav aria-label="Sections" data-open={menuOpen}>
        {Object.entries(GROUPS).map(([group, sections]) => (
          <div key={group}>
            <p className="caption">{group}</p>
            {sections
              .filter(({ role }) => can(role ?? "viewer"))
              .map((section) => (
                <Link
                  key={section.path}
                  href={section.path}
                  aria-current={section.path === here ? "page" : undefined}
                  onClick={() => setMenuOpen(false)}
                >
                  <Icon name={section.icon} /> {section.title}
                </Link>
              ))}
          </div>
        ))}
        <Account />
      </nav>
      <main id="main" ref={main} tabIndex={-1}>
        {lost && (
          <p className="notice warn" role="status">
            The connection is lost, so this page may be out of date. Trying again…
          </p>
        )}
        <CrashGuard key={path}>{children}</CrashGuard>
      </main>
    </div>
  );
}

/** A new page begins at its top, for the eye and for the keyboard. */
function useArrival(path: string) {
  const main = useRef<HTMLElement>(null);
  const shown = useRef(path);
  useEffect(() => {
    if (shown.current === path) return;
    shown.current = path;
    main.current?.focus({ preventScroll: true });
    scrollTo(0, 0);
  }, [path]);
  return main;
}

function ProjectChoice({ chooseProject }: Choosing) {
  const { caller, project } = useSession();
  const { data: projects, isFetching } = useApi(["projects"], () =>
    whole((query) => api.GET("/projects", { params: { query } })),
  );
  const gone = !isFetching && project && projects?.every(({ name }) => name !== project);
  useEffect(() => {
    if (gone) chooseProject("");
  }, [gone, chooseProject]);
  return (
    <select
      aria-label="Project"
      value={project ?? ""}
      onChange={(event) => chooseProject(event.target.value)}
    >
      {caller.operator && <option value="">All projects</option>}
      {projects?.map(({ name }) => (
        <option key={name}>{name}</option>
      ))}
    </select>
  );
}

function Account() {
  const { caller } = useSession();
  return (
    <div className="account">
      <p className="caption">Signed in as {caller.user}</p>
      <Action
        label="Change password"
        run={(form) =>
          api.POST("/auth/password", {
            body: {
              username: caller.user,
              password: form.raw("password"),
              new_password: form.raw("new_password"),
            },
          })
        }
        after={leave}
      >
        <p>This ends all of your sessions.</p>
        <Input name="password" label="Present password" type="password" required />
        <Input name="new_password" label="New password" type="password" minLength={12} required />
      </Action>
      <Action label="Sign out" run={() => api.POST("/auth/logout")} after={leave} />
    </div>
  );
}
