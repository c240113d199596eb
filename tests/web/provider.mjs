// A real OpenID provider on loopback, with a sign-in form that takes any account of the table and no password.
// Arguments: the package's folder, the port, and the inbox's address.

import { createServer } from "node:http";
import { text } from "node:stream/consumers";

const [folder, port, inbox] = process.argv.slice(2);
const { default: Provider } = await import(`${folder}/lib/index.js`);
const ACCOUNTS = {
  kim: { email: "kim@example.org", email_verified: true, groups: ["finance"] },
  ada: { email: "ada@example.org", email_verified: true },
  eve: { email: "eve@example.org", email_verified: true, groups: ["sales"] },
  unverified: { email: "ada@example.org", email_verified: false },
};

const provider = new Provider(`http://127.0.0.1:${port}`, {
  clients: [{ client_id: "inbox", client_secret: "client-secret", redirect_uris: [inbox] }],
  claims: { email: ["email", "email_verified"], groups: ["groups"] },
  features: { devInteractions: { enabled: false } },
  pkce: { required: () => true },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...ACCOUNTS[sub] }) }),
  renderError: (context, error) => (context.body = error), // The package's own page would load a font from the web.
});

async function signIn(request, response) {
  const { params } = await provider.interactionDetails(request, response);
  if (request.method === "GET") {
    return response.setHeader("Content-Type", "text/html").end('<form method="post"><input name="account"></form>');
  }
  const accountId = new URLSearchParams(await text(request)).get("account");
  if (!ACCOUNTS[accountId]) return provider.interactionFinished(request, response, { error: "access_denied" });
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  await provider.interactionFinished(request, response, { login: { accountId }, consent: { grantId: await grant.save() } });
}

const handle = provider.callback();
createServer((request, response) => (request.url.startsWith("/interaction/") ? signIn : handle)(request, response))
  .listen(port, "127.0.0.1", () => console.log("ready"));
