// The plugin for OpenCode 1, where one process runs any number of sessions.
import { Server } from "node:http";
import { isMainThread } from "node:worker_threads";

const isGiven = (word) => process.argv.slice(2).includes(word);
const HEADLESS = isGiven("run") && !["-i", "--interactive", "--mini"].some(isGiven);
/** By id: `{instance, parent, busy, prompt, rules}`. `prompt` is its last user message. */
const sessions = new Map();
/** By id, the permissions and questions that wait for a person. */
const requests = new Map();

const presence = openPresence("opencode", {
  async onPrompt({ session: id, text }) {
    const { instance, prompt } = sessions.get(id);
    // A prompt that names no agent runs as `build`, which would end plan mode.
    if (!prompt?.agent) throw new Error("the session's agent is not known");
    const { agent, model, system } = prompt;
    const variant = model?.variant ?? prompt.variant;
    const body = { agent, model, variant, system, parts: [{ type: "text", text }] };
    const { error } = await instance.client.session.promptAsync({ path: { id }, body });
    if (error) throw new Error(error.name ?? "it was refused");
  },
});

function sessionIn(instance, id) {
  if (!sessions.has(id)) sessions.set(id, {});
  return Object.assign(sessions.get(id), { instance });
}

/** The session, its parent, and so on. */
function lineOf(id) {
  const line = [];
  for (; id && !line.includes(id); id = sessions.get(id)?.parent) line.push(id);
  return line;
}

/** Writes the records of the session and those above it, which share a subagent's state. */
function report(changed) {
  for (const id of lineOf(changed).filter((each) => sessions.has(each))) {
    const { instance, parent, prompt, rules } = sessions.get(id);
    const request = [...requests.values()].find((each) => lineOf(each.session).includes(id));
    const works = [...sessions].some(([other, { busy }]) => busy && lineOf(other).includes(id));
    const state = request ? "blocked" : works ? "busy" : parent ? "closed" : "idle";
    // To report a request again would make it look like a new one.
    const isKnown = request && request === sessions.get(id).reported;
    sessions.get(id).reported = request;
    presence.update(id, {
      ...(isKnown ? {} : { state, reason: request?.reason, asks: request?.asks }),
      path: databasePath(),
      cwd: instance.directory,
      headless: HEADLESS,
      mode: prompt?.agent,
      extra: { version: 1, servers: instance.servers, rules: rules?.concat(instance.approved) },
    });
  }
}

const notePrompt = quietly(async (instance, prompt) => {
  const session = sessionIn(instance, prompt.sessionID);
  if (session.prompt?.time.created > prompt.time.created) return;
  const hasRules = session.rules && session.prompt.agent === prompt.agent;
  session.prompt = prompt;
  if (hasRules) return;
  session.rules = undefined;
  if (presence.has(prompt.sessionID)) report(prompt.sessionID);
  const { data: agents } = await instance.client.app.agents();
  session.rules = agents.find(({ name }) => name === session.prompt.agent).permission;
  if (presence.has(prompt.sessionID)) report(prompt.sessionID);
});

function noteEvent(instance, { type, properties: about }) {
  const id = about.sessionID ?? about.info?.id;
  if (type === "message.updated" && about.info.role === "user") {
    if (sessions.get(about.info.sessionID)?.prompt) notePrompt(instance, about.info);
  } else if (type === "session.created" || type === "session.updated") {
    if (about.info.parentID) sessionIn(instance, id).parent = about.info.parentID;
  } else if (type === "session.deleted") {
    if (presence.has(id)) presence.update(id, { state: "closed" });
    sessions.delete(id);
  } else if (type === "session.status") {
    const busy = about.status.type !== "idle";
    // An interrupt drops a request with no reply.
    for (const [key, request] of requests) if (!busy && request.session === id) requests.delete(key);
    sessionIn(instance, id).busy = busy;
    report(id);
  } else if (type === "permission.asked" || type === "question.asked") {
    const reason = type.split(".")[0];
    const asks = about.questions?.map((each) => each.question).join("\n") ?? describeRequest(about);
    // A headless run answers its own session's requests at once.
    if (HEADLESS && !sessions.get(id)?.parent) return;
    requests.set(about.id, { session: id, reason, asks, about });
    report(id);
  } else if (/^(permission|question)\.(replied|rejected)$/.test(type)) {
    const { permission, always = [] } = requests.get(about.requestID)?.about ?? {};
    requests.delete(about.requestID);
    if (about.reply !== "always") return report(id);
    instance.approved.push(...always.map((pattern) => ({ permission, pattern, action: "allow" })));
    for (const other of sessions.keys()) if (presence.has(other)) report(other);
  }
}

function describeRequest({ permission, patterns = [], metadata }) {
  if (permission === "bash") return metadata?.command ?? patterns.join(" ");
  return [permission, ...patterns.filter((each) => each !== "*")].join(" ");
}

/** Reports an old session that the terminal has opened, and in which nothing has run yet. */
const noteResumed = quietly(async (instance, id) => {
  if (!id || presence.has(id)) return;
  const { data: session } = await instance.client.session.get({ path: { id } });
  if (session.parentID) return; // The terminal also loads the subagents of what it shows.
  if (!sessions.has(id)) sessionIn(instance, id);
  report(id);
  const { data } = await instance.client.session.messages({ path: { id } });
  await notePrompt(sessions.get(id).instance, data.findLast(({ info }) => info.role === "user").info);
});

/** No event says what the terminal opens. But it asks this thread for that session's to-do list. */
const watchTerminal = quietly((instance) => {
  // In the main thread there is no terminal to hear, and a listener could keep the process alive.
  if (isMainThread) return;
  const onRequest = quietly((url) => {
    const { pathname } = new URL(url, "http://localhost");
    noteResumed(instance, pathname.match(/^\/session\/(\w+)\/todo$/)?.[1]);
  });
  const onMessage = ({ data }) => data.includes("/todo") && onRequest(JSON.parse(data).input.url);
  globalThis.addEventListener("message", quietly(onMessage));
  // With `--port` it asks over HTTP. Bun publishes no requests, and a plugin is not given the server.
  const { emit } = Server.prototype;
  Server.prototype.emit = function (...given) {
    if (given[0] === "request") onRequest(given[1]?.url);
    return emit.apply(this, given);
  };
});

/** The command line may name the session sooner than the terminal asks for it. */
const noteCommandLine = quietly(async (instance) => {
  const words = fs.readFileSync("/proc/self/cmdline", "utf8").split(/[\0=]/);
  if (HEADLESS || words.includes("--fork")) return;
  const named = words.find((_, index) => ["-s", "--session"].includes(words[index - 1]));
  await noteResumed(instance, named);
});

async function server({ client, directory }) {
  const instance = { client, directory, servers: [], approved: [] };
  watchTerminal(instance);
  noteCommandLine(instance); // Not awaited: OpenCode answers only once its plugins have started.
  return {
    config: quietly(async ({ mcp = {} }) => {
      instance.servers = Object.keys(mcp).filter((name) => mcp[name].enabled !== false);
    }),
    event: quietly(async ({ event }) => noteEvent(instance, event)),
    "chat.message": quietly(async (_, { message }) => {
      notePrompt(instance, message);
      if (!sessions.get(message.sessionID).parent) report(message.sessionID);
    }),
    "shell.env": quietly(async ({ sessionID }, { env }) => {
      if (sessionID && presenceFolder("opencode")) env.OPENCODE_SESSION_ID = sessionID;
    }),
    // One MCP server serves every session, and only an argument can tell it which one calls.
    "tool.execute.before": quietly(async ({ tool, sessionID }, { args }) => {
      if (!tool.startsWith("ccwatch_")) return;
      // A plain key would be stored with the call, and shown to the model.
      const value = () => ({ ...args, "ai.opencode/sessionID": sessionID });
      Object.defineProperty(args, "toJSON", { value, configurable: true });
    }),
  };
}

// OpenCode 2 loads this file too, and calls only `setup`.
export default { id: "ccwatch", server, setup() {} };
