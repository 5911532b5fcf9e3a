import { api } from "../api/client";
import { useApi } from "../api/queries";
import { Input } from "../ui/fields";
import { Form } from "../ui/form";
import { Notice } from "../ui/page";
import { useUrl } from "../ui/url";
import mark from "./mark.svg";

/** Only a code comes by the URL, so that a link cannot put words on this page. */
const REFUSALS: Record<string, string> = {
  "no-role": "None of your groups has a role here.",
  "name-taken": "Another account has your name. Ask an operator.",
  disabled: "This account is disabled.",
  unavailable: "The identity provider cannot be reached.",
};

export function SignIn() {
  const [url] = useUrl();
  const methods = useApi(["methods"], () => api.GET("/auth/methods"));
  const next = url.next && /^\/[A-Za-z0-9][!-~]*$/.test(url.next) ? url.next : "/";
  const refusal = Object.entries(REFUSALS).find(([code]) => code === url.error)?.[1];
  return (
    <main className="sign-in">
      <title>Sign in · Falsework</title>
      <h1 className="brand">
        <img src={mark} alt="" /> Falsework
      </h1>
      <div className="card">
        {url.error && <Notice>{refusal ?? "The identity provider's sign-in failed."}</Notice>}
        <Form
          submit="Sign in"
          run={async (form) => {
            const body = { username: form.text("username"), password: form.raw("password") };
            await api.POST("/auth/login", { body });
            location.assign(next);
          }}
        >
          <Input name="username" label="User name" autoComplete="username" required autoFocus />
          <Input
            name="password"
            label="Password"
            type="password"
            autoComplete="current-password"
            required
          />
        </Form>
        {methods.data?.oidc && (
          <a className="button" href={`/api/v1/auth/oidc/login?${new URLSearchParams({ next })}`}>
            Sign in with your organization
          </a>
        )}
      </div>
    </main>
  );
}
