// Tells ccwatch what this agent's sessions are doing, and takes prompts from it.
// `CCWATCH` is defined above. Nothing here is exported, since OpenCode calls every export.
import * as fs from "node:fs";
import * as net from "node:net";
import * as os from "node:os";
import * as path from "node:path";

const SESSION_ID = /^\w[\w.-]{0,199}$/;
const PROMPT_FILE = /^[0-9a-f]{32}\.prompt$/;
const MOST_ASKED = 100000;
const CUT_MARK = " [The rest is cut. The agent's own terminal shows it.]";
const MOST_REMEMBERED = 1000;
const ADDRESS_BYTES = 103;
const PEER_MS = 10_000;

/** The function, made so that it never throws or rejects. A failure gives `undefined`. */
function quietly(action) {
  return (...given) => {
    try {
      const result = action(...given);
      return typeof result?.catch === "function" ? result.catch(() => {}) : result;
    } catch {
      return undefined;
    }
  };
}

/** The agent's folder of records. Undefined if ccwatch is gone, or others can enter its folder. */
const presenceFolder = quietly((agent) => {
  const named = CCWATCH.home || process.env.CCWATCH_HOME || "~/.ccwatch";
  const home = path.resolve(named.replace(/^~(?=\/|$)/, () => os.homedir()));
  const { uid, mode } = fs.statSync(home);
  if (!fs.existsSync(CCWATCH.program) || uid !== process.getuid() || mode & 0o077) return undefined;
  const folder = path.join(home, "presence", agent);
  fs.mkdirSync(folder, { recursive: true, mode: 0o700 });
  return folder;
});

/** What tells the process from a later one with its id. Only Linux has it. */
const processIdentity = quietly((pid) => ({
  start_ticks: Number(fs.readFileSync(`/proc/${pid}/stat`, "latin1").split(")").pop().split(" ")[20]),
  pid_namespace: Number(fs.readlinkSync("/proc/self/ns/pid").match(/\d+/)[0]),
}));

/** Another path of the folder, which leaves room in a socket's address. */
function shortName(folder) {
  if (process.platform === "linux") {
    const descriptor = fs.openSync(folder, "r");
    return { folder: `/proc/self/fd/${descriptor}`, release: () => fs.closeSync(descriptor) };
  }
  const link = `/tmp/ccwatch-${crypto.randomUUID()}`;
  fs.symlinkSync(folder, link);
  return { folder: link, link, release: () => {} };
}

/** Listens in the folder. `answer` is given the line that a peer sends. */
function listen(folder, answer) {
  const name = `${process.pid}-${Math.random().toString(36).slice(2, 8)}.sock`;
  const file = path.join(folder, name);
  const short = Buffer.byteLength(file) > ADDRESS_BYTES ? shortName(folder) : undefined;
  const server = net.createServer((peer) => {
    let line = "";
    peer.unref();
    peer.on("error", () => {});
    peer.setTimeout(PEER_MS, () => peer.destroy());
    const take = quietly(async (data) => {
      line += data;
      if (line.length > 100) return peer.destroy();
      if (!line.endsWith("\n")) return;
      peer.off("data", take);
      peer.end(`${JSON.stringify(await answer(line.trim()))}\n`);
    });
    peer.on("data", take);
  });
  server.on("error", () => {});
  server.listen(short ? `${short.folder}/${name}` : file);
  server.unref(); // Or a headless run would never exit.
  const remove = quietly(() => {
    fs.rmSync(file, { force: true });
    if (short?.link) fs.rmSync(short.link, { force: true });
  });
  process.on("exit", remove);
  const close = () => {
    process.off("exit", remove);
    server.close(quietly(() => short?.release()));
    remove();
  };
  return { name, file, close };
}

/**
 * The records of one process's sessions. None of the methods throws.
 *
 * `onPrompt` is given `{session, id, ...}`, once for each id. What it returns goes to the sender,
 * and so does what it throws. `pid` is the process that holds the sessions.
 */
function openPresence(agent, { onPrompt, pid = process.pid } = {}) {
  const records = new Map();
  const replies = new Map();
  let socket;
  let isClosing = false;

  async function answer(name) {
    let key;
    try {
      const folder = presenceFolder(agent);
      // Only a sender that may write in the folder can have made the file.
      if (!folder || !PROMPT_FILE.test(name)) throw new Error("no such prompt");
      const prompt = JSON.parse(fs.readFileSync(path.join(folder, name), "utf8"));
      fs.unlinkSync(path.join(folder, name));
      if (!records.has(prompt.session)) throw new Error("the session is not open here");
      key = `${prompt.session} ${prompt.id}`;
      if (!replies.has(key)) replies.set(key, onPrompt(prompt));
      if (replies.size > MOST_REMEMBERED) replies.delete(replies.keys().next().value);
      return { ...(await replies.get(key)) };
    } catch (error) {
      replies.delete(key);
      return { error: String(error?.message ?? error) };
    }
  }

  /** Changes those fields of the session's record, or starts one. */
  const update = quietly((session, changes) => {
    if (typeof session !== "string" || !SESSION_ID.test(session)) return;
    const now = Date.now() / 1000;
    const old = records.get(session) ?? {
      session, pid, state: "open", since: now, held_since: now, ...processIdentity(pid),
    };
    const record = { ...old, ...changes, at: now };
    if (record.state !== old.state || changes.state === "blocked") record.since = now;
    if (record.state !== "blocked") record.reason = record.asks = undefined;
    // The cut is at a space, since half a secret could not be masked.
    if (record.asks?.length > MOST_ASKED) {
      const end = record.asks.lastIndexOf(" ", MOST_ASKED - CUT_MARK.length);
      record.asks = record.asks.slice(0, Math.max(end, 0)) + CUT_MARK;
    }
    if (record.state === "closed") records.delete(session);
    else records.set(session, record);

    const folder = presenceFolder(agent);
    if (!folder) return;
    const takesPrompts = onPrompt && !isClosing && !record.headless && record.state !== "closed";
    if (takesPrompts && !(socket && fs.existsSync(socket.file))) {
      socket?.close();
      socket = quietly(listen)(folder, answer);
    }
    record.socket = takesPrompts ? socket?.name : undefined;
    const file = path.join(folder, `${session}.${pid}.json`);
    const wellFormed = (_, value) => (typeof value === "string" ? Buffer.from(value).toString() : value);
    fs.writeFileSync(`${file}.tmp`, JSON.stringify(record, wellFormed), { mode: 0o600 });
    fs.renameSync(`${file}.tmp`, file);
  });

  /** The process has left all its sessions. Before it loads this code again, give `state: "open"`. */
  const close = quietly((changes = {}) => {
    isClosing = true;
    for (const session of [...records.keys()]) update(session, { state: "closed", ...changes });
    isClosing = false;
    records.clear();
    socket?.close();
    socket = undefined;
  });

  return { update, close, has: (session) => records.has(session) };
}
