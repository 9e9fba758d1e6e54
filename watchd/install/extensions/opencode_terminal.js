// The plugin for OpenCode 2's terminal. A server runs the sessions, and tells ccwatch what they do.
// Only the terminal knows which of them it shows.

const LOOK_MS = 250;

function setup({ client, data, ui }) {
  /** For each session that it has shown and still has open, its times when last reported. */
  const shown = new Map();
  const presence = openPresence("opencode", {
    async onPrompt({ session: sessionID, text }) {
      await client.session.synthetic({ sessionID, text, description: "ccwatch", delivery: "queue" });
    },
  });

  const look = quietly(() => {
    const route = ui.router.current();
    // Another view, such as a diff, lies over the session without leaving it.
    if (route.type !== "session" && route.type !== "home") return;
    const current = route.sessionID && data.session.root(route.sessionID);
    const tabs = ui.tabs.enabled() ? ui.tabs.list().map(({ sessionID }) => sessionID) : [];
    for (const id of new Set([current, ...shown.keys()])) {
      const session = id && data.session.get(id);
      if (!session && id === current) continue;
      if (id !== current && !tabs.includes(id)) {
        shown.delete(id);
        presence.update(id, { state: "closed" });
        continue;
      }
      // A record has to be as new as the last turn's start, or its process's end proves nothing.
      const times = JSON.stringify([session?.time, data.session.status(id)]);
      if (shown.get(id) === times) continue;
      shown.set(id, times);
      presence.update(id, { state: "open", path: databasePath(), extra: { version: 2 } });
    }
  });

  const timer = setInterval(look, LOOK_MS);
  timer.unref();
  return () => {
    clearInterval(timer);
    presence.close();
  };
}

export default { id: "ccwatch", setup: quietly(setup) };
