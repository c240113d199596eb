// Written by `gatepost install`, which replaces any change.
// OpenCode has no command hooks, so this plugin runs those that gatepost.json, beside it, lists.
import { spawn } from "node:child_process"
import { existsSync, readFileSync } from "node:fs"

const OWN_SHELL = Symbol.for("gatepost.shell")
// The user and the project may each have this plugin. OpenCode gives both the same object for one event, and this
// holds what has passed for each such object.
const passed = (globalThis[Symbol.for("gatepost.passed")] ??= new WeakMap())

export const Gatepost = async ({ client, directory }) => {
  const [own, file] = ["gatepost.js", "gatepost.json"].map((name) => new URL(name, import.meta.url))
  // With both files gone, gatepost has been uninstalled while OpenCode runs.
  const settings = () =>
    existsSync(own) || existsSync(file) ? JSON.parse(readFileSync(file, "utf8").trim()) : { hooks: {} }
  const parents = new Map()
  let config = {}
  let wrapper

  // A subagent's calls count as those of the session that started it.
  async function topSession(id) {
    if (!parents.has(id)) parents.set(id, (await client.session.get({ path: { id } })).data.parentID)
    return parents.get(id) ? topSession(parents.get(id)) : id
  }

  function shellVariables() {
    const isWrapped = Boolean(wrapper) && config.shell === wrapper
    const shell = (isWrapped ? config[OWN_SHELL] : config.shell) || process.env.SHELL || ""
    return { SHELL: shell, GATEPOST_WRAPPER: isWrapped ? wrapper : "" }
  }

  // OpenCode runs any command by default, so one that would miss the sandbox cannot be left to it.
  function requireWrapper() {
    const named = settings().env?.GATEPOST_WRAPPER
    if (!named || (config.shell === named && existsSync(named))) return
    const fix = "The user can run `gatepost install opencode`, or add `--no-sandbox`, and start OpenCode again."
    throw new Error(`gatepost: this command was not run, as gatepost's wrapper is not OpenCode's shell. ${fix}`)
  }

  function run(hook, payload) {
    return new Promise((resolve, reject) => {
      const env = { ...process.env, ...shellVariables(), OPENCODE_PROJECT_DIR: directory }
      const child = spawn("/bin/sh", ["-c", hook.command], { cwd: directory, env })
      const [printed, errors] = [[], []]
      const timer = setTimeout(() => {
        child.kill()
        reject(new Error("gatepost's hook did not answer in time"))
      }, 1000 * (hook.timeout ?? 60))
      child.stdout.on("data", (data) => printed.push(data))
      child.stderr.on("data", (data) => errors.push(data))
      child.stdin.on("error", () => {}) // The exit status tells of it.
      child.on("error", reject)
      child.on("close", (status) => {
        clearTimeout(timer)
        if (status === 0) resolve(Buffer.concat(printed).toString())
        else reject(new Error(Buffer.concat(errors).toString() || "gatepost's hook failed"))
      })
      child.stdin.end(JSON.stringify(payload))
    })
  }

  // OpenCode stops a call if this throws, and tells the model why.
  async function send(event, input, fields) {
    const { sessionID } = input
    for (const hook of settings().hooks[event] ?? []) {
      const session = await topSession(sessionID)
      const payload = { hook_event_name: event, session_id: session, cwd: directory, ...fields }
      if (session !== sessionID) payload.agent_id = sessionID
      const question = JSON.stringify([hook.command, shellVariables(), payload])
      if (passed.get(input)?.includes(question)) continue
      const answer = JSON.parse(await run(hook, payload))
      if (answer.decision) throw new Error(answer.reason)
      passed.set(input, [...(passed.get(input) ?? []), question])
    }
  }

  const call = ({ tool, callID }, input) => ({
    tool_name: tool,
    tool_input: input,
    tool_use_id: callID,
    mcp_servers: Object.keys(config.mcp ?? {}),
  })
  // What is missing from the history vouches for nothing, so a failure to add to it stops nothing.
  const record = (...event) => send(...event).catch(() => {})

  return {
    config: async (loaded) => {
      config = loaded
      const named = settings().env?.GATEPOST_WRAPPER
      if (!named || !existsSync(named)) return // OpenCode would use another shell, in silence.
      wrapper = named
      if (config.shell !== wrapper) config[OWN_SHELL] = config.shell
      config.shell = wrapper
    },
    "shell.env": async ({ sessionID }, { env }) => {
      if (!wrapper) return
      env.SHELL = shellVariables().SHELL
      env.GATEPOST_SESSION = sessionID ? await topSession(sessionID) : ""
    },
    "tool.execute.before": async (tool, { args }) => {
      if (tool.tool === "bash") requireWrapper()
      await send("tool.execute.before", tool, call(tool, args))
    },
    "tool.execute.after": (tool, result) =>
      record("tool.execute.after", tool, {
        ...call(tool, tool.args),
        tool_response: result?.output ?? result?.content,
      }),
    "chat.message": (message, { parts }) => {
      const typed = parts.filter((part) => part.type === "text" && !part.synthetic)
      return record("chat.message", message, { prompt: typed.map((part) => part.text).join("\n") })
    },
  }
}
