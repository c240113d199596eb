// Requests to the server, and the token that goes with them.

const REPLY_TIMEOUT_MS = 9000; // The server replies within 5 seconds even if nothing has changed.
const BODY_TIMEOUT_MS = 60000;

// Each tab keeps its own approver. A new tab that was opened without a token takes the one that was used last.
let token = sessionStorage.getItem("token") ?? localStorage.getItem("token") ?? "";
let shared = true;

export const hasToken = () => Boolean(token);

export function useToken(given) {
  [token, shared] = [given, false];
  sessionStorage.setItem("token", token);
}

export async function api(path, body, signal) {
  const slow = new AbortController();
  let timer = setTimeout(() => slow.abort(), REPLY_TIMEOUT_MS);
  let response, answer;
  try {
    response = await fetch(path, {
      method: "POST",
      body: JSON.stringify(body),
      headers: { Authorization: `Bearer ${encodeURIComponent(token)}` },
      signal: signal ? AbortSignal.any([signal, slow.signal]) : slow.signal,
    });
    clearTimeout(timer);
    timer = setTimeout(() => slow.abort(), BODY_TIMEOUT_MS);
    answer = await response.json();
  } catch {
    throw new Error(slow.signal.aborted ? "the inbox does not answer" : "the inbox cannot be reached");
  } finally {
    clearTimeout(timer);
  }
  if (!response.ok) throw Object.assign(new Error(answer.error), { status: response.status, signIn: answer.signIn });
  return answer;
}

// Keeps a token that has proved good, for this tab and for new ones.
export function keepToken() {
  sessionStorage.setItem("token", token);
  if (!shared) localStorage.setItem("token", token);
  shared = true;
}

// Sends this tab to the OpenID provider. `request` is the one to show when it comes back.
export async function beginSignIn(request) {
  const { url, verifier } = await api("/api/sign-in/begin", {});
  sessionStorage.setItem("signIn", JSON.stringify({ verifier, request }));
  location.assign(url);
}

// Takes the parameters that the provider sent this tab back with, and returns the request to show.
export async function finishSignIn(parameters) {
  const begun = JSON.parse(sessionStorage.getItem("signIn"));
  sessionStorage.removeItem("signIn");
  if (!begun) throw new Error("this sign-in was not begun in this tab");
  if (!parameters.has("code")) throw new Error(`the provider did not sign you in: ${parameters.get("error")}`);
  const reply = { code: parameters.get("code"), state: parameters.get("state"), verifier: begun.verifier };
  useToken((await api("/api/sign-in/finish", reply)).token);
  return begun.request;
}

export async function signOut() {
  await api("/api/sign-out", {});
  if (localStorage.getItem("token") === token) localStorage.removeItem("token");
  sessionStorage.removeItem("token");
  location.reload();
}
