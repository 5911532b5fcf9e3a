import { api, type Schemas } from "../../api/client";
import { useSession } from "../../shell/session";
import { Action } from "../../ui/action";
import { Check, Input } from "../../ui/fields";
import type { Entries } from "../../ui/form";
import { Page } from "../../ui/page";
import { PagedTable, TextFilter, usePage } from "../../ui/table";
import { State } from "../../ui/values";

type User = Schemas["UserOut"];

export function UserList() {
  const page = usePage("users", (query) => api.GET("/users", { params: { query } }));
  return (
    <Page
      title="Users"
      actions={
        <Action
          primary
          label="Create a user"
          run={(form) => api.POST("/users", { body: { name: form.text("name"), ...local(form) } })}
        >
          <Input name="name" label="Name" required />
          <Fields />
        </Action>
      }
    >
      <div className="row filters">
        <TextFilter />
      </div>
      <PagedTable
        label="users"
        page={page}
        columns={{
          Name: (user) => user.name,
          Email: (user) => user.email,
          State: (user) => <State value={user.disabled ? "disabled" : "enabled"} />,
          Operator: (user) => user.operator && "yes",
          "Signs in": (user) => user.oidc_issuer || "here",
          Actions: (user) => <Actions user={user} />,
        }}
      />
    </Page>
  );
}

function Actions({ user }: { user: User }) {
  const isOwn = useSession().caller.user === user.name;
  const params = { path: { user: user.id } };
  return (
    <>
      <Action
        label="Edit"
        of={user.name}
        run={(form) => {
          const body = form.edited((it) => ({ ...local(it), disabled: it.flag("disabled") }));
          return api.PATCH("/users/{user}", { params, body });
        }}
      >
        {!user.oidc_issuer && <Fields user={user} />}
        <Check name="disabled" label="Disabled, with all tokens" defaultChecked={user.disabled} />
      </Action>
      {!isOwn && (
        <Action
          danger
          label="Delete"
          of={user.name}
          run={() => api.DELETE("/users/{user}", { params })}
        >
          <p>Their roles and tokens are lost. What they made stays with its project.</p>
        </Action>
      )}
    </>
  );
}

function Fields({ user }: { user?: User }) {
  return (
    <>
      <Input name="email" label="Email" defaultValue={user?.email} />
      <Input
        name="password"
        label="Password"
        type="password"
        hint={user ? "Empty keeps the present one." : "At least 12 characters."}
      />
      <Check name="operator" label="Operator, above all projects" defaultChecked={user?.operator} />
    </>
  );
}

function local(form: Entries) {
  const password = form.raw("password") || undefined;
  return { email: form.text("email"), password, operator: form.flag("operator") };
}
