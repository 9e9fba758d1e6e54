// Copilot CLI starts this as a process of its own, one for each session.
// Its locks and its transcript show all but its queue and the mode of a session with no prompt yet.
import { joinSession } from "@github/copilot-sdk/extension";

await quietly(async () => {
  const session = await joinSession({});
  const waiting = [];
  let isBusy = false;

  // Copilot's own queue waits for every background shell, and one may be a server that stays.
  // So a prompt waits here for the turn's end. With no `agentMode`, the session keeps its mode.
  async function send(text) {
    await session.send({ prompt: text, source: "agent-ccwatch", mode: "immediate" });
    quietly(() => session.log(text))(); // The terminal hides a prompt that has a source.
  }
  const presence = openPresence("copilot", {
    onPrompt: ({ text }) => (isBusy ? void waiting.push(text) : send(text)),
  });
  const update = (changes) => presence.update(session.sessionId, changes);

  function setBusy(busy) {
    isBusy = busy;
    update({ state: busy ? "busy" : "open" });
    if (!busy && waiting.length) quietly(send)(waiting.shift());
  }
  const noteMode = quietly(async () => {
    update({ mode: undefined });
    update({ mode: (await session.rpc.permissions.getMode()).mode });
  });
  const handlers = {
    "user.message": () => setBusy(true),
    "assistant.idle": () => setBusy(false),
    "session.idle": () => setBusy(false),
    "session.permissions_changed": noteMode,
  };
  session.on(quietly((event) => event.agentId || handlers[event.type]?.()));
  // A signal would end the process without running the handler that removes its socket.
  process.on("SIGTERM", () => process.exit());
  update({ path: session.workspacePath });
  await noteMode();
})();
