import { useQuery } from "@tanstack/react-query";
import { useState } from "react";
import { Link, Redirect, Route, Switch, useLocation, useSearch } from "wouter";
import { ApiError, api, credentials, data } from "../api/client";
import { CALLER } from "../api/queries";
import { Empty, Loaded, Page } from "../ui/page";
import { useUrl } from "../ui/url";
import { Frame } from "./frame";
import { SECTIONS } from "./sections";
import { SessionContext, sessionOf, useSession } from "./session";
import { SignIn } from "./sign-in";

const PROJECT_KEY = "falsework.v1.project";

async function readCaller() {
  try {
    const caller = await data(api.GET("/caller"));
    credentials.csrfToken = caller.csrf_token ?? "";
    return caller;
  } catch (error) {
    if (error instanceof ApiError && error.status === 401) return null;
    throw error;
  }
}

export function App() {
  return useLocation()[0] === "/login" ? <SignIn /> : <SignedIn />;
}

function SignedIn() {
  const [path] = useLocation();
  const search = useSearch();
  const [, changeUrl] = useUrl();
  const caller = useQuery({ queryKey: CALLER, queryFn: readCaller });
  const [project, setProject] = useState(localStorage.getItem(PROJECT_KEY) ?? "");

  function choose(name: string) {
    localStorage.setItem(PROJECT_KEY, name);
    setProject(name);
    // The present page of a list means nothing in another project.
    changeUrl({}, true);
  }

  const next = new URLSearchParams({ next: search ? `${path}?${search}` : path });
  return (
    <Loaded query={caller}>
      {(known) =>
        known ? (
          <SessionContext value={sessionOf(known, project)}>
            <Frame chooseProject={choose}>
              <Routes key={project} />
            </Frame>
          </SessionContext>
        ) : (
          <Redirect replace to={`/login?${next}`} />
        )
      }
    </Loaded>
  );
}

function Routes() {
  const { can } = useSession();
  if (!can("viewer")) {
    return (
      <Page title="No project yet">
        <Empty>Ask an operator, or a project's admin, to make you a member.</Empty>
      </Page>
    );
  }
  return (
    <Switch>
      {SECTIONS.filter(({ role }) => can(role ?? "viewer")).flatMap(
        ({ path, page: List, view: View, create }) => [
          <Route key={path} path={path}>
            <List />
          </Route>,
          create && can("member") && (
            <Route key={`${path}/new`} path={`${path}/new`}>
              <create.page />
            </Route>
          ),
          View && (
            <Route key={`${path}/id`} path={`${path}/:id`}>
              {({ id }) => <View key={id} id={id} />}
            </Route>
          ),
        ],
      )}
      <Route>
        <Page title="Not found">
          <Empty>
            There is no such page for you. <Link href="/">Go to the overview.</Link>
          </Empty>
        </Page>
      </Route>
    </Switch>
  );
}
