// pi's part. pi loads this anew for each session, and at /reload.

/** These never ask by themselves, so a dialog during one is some extension's permission prompt. */
const PLAIN_TOOL = /^(bash|powershell|read|write|edit|grep|find|ls|mcp__.*)$/;

export default quietly((pi) => {
  const on = (name, handler) => pi.on(name, quietly((...given) => void handler(...given)));
  const presence = openPresence("pi", {
    // A follow-up waits for the running turn's answer, and then gets a turn of its own.
    onPrompt: ({ text }) =>
      void pi.sendMessage(
        { customType: "ccwatch", content: text, display: true },
        { triggerTurn: true, deliverAs: "followUp" },
      ),
  });
  const calls = new Map();
  let session;
  let isBusy = false;
  let isAsking = false;
  let hasGate = false;

  const report = (changes) =>
    presence.update(session, {
      ...(isAsking ? {} : { state: isBusy ? "busy" : "idle" }),
      extra: { tools: quietly(() => pi.getActiveTools())(), has_gate: hasGate },
      ...changes,
    });

  on("session_start", (_, ctx) => {
    const file = ctx.sessionManager.getSessionFile();
    // With --no-session there is no transcript, and so nothing to wait on.
    session = file && ctx.sessionManager.getSessionId();
    isBusy = !ctx.isIdle();
    report({ path: file && path.resolve(file), cwd: ctx.cwd, headless: !ctx.hasUI });
  });
  on("session_shutdown", ({ reason, targetSessionFile }) => {
    const successor = targetSessionFile?.match(/Z_([^/]+)\.jsonl$/)?.[1];
    presence.close(reason === "reload" ? { state: "open" } : { successor });
    session = undefined;
  });
  for (const name of ["agent_start", "turn_start"])
    on(name, () => {
      isBusy = true;
      report();
    });
  // Unlike `agent_end`, this waits for retries and queued messages.
  on("agent_settled", () => {
    isBusy = false;
    calls.clear();
    report();
  });
  on("tool_execution_start", (call) => calls.set(call.toolCallId, call));
  on("tool_execution_end", (call) => calls.delete(call.toolCallId));
  on("ui_prompt_start", ({ kind, title = "" }) => {
    const call = [...calls.values()].pop();
    const isPlain = PLAIN_TOOL.test(call?.toolName ?? "");
    let reason = "dialog";
    if (call && !isPlain) reason = "question";
    else if (call && kind !== "custom") reason = "permission";
    const subject = reason === "permission" && String(call.args?.command ?? call.args?.path ?? call.toolName);
    let asks = subject && !title.includes(subject) ? `${title} ${subject}`.trim() : title;
    // By the last word, ccwatch finds the call in the transcript, and shows all its arguments.
    if (subject && call.toolName.startsWith("mcp__")) asks = `${title} ${call.toolName}`.trim();
    hasGate ||= reason === "permission";
    isAsking = true;
    report({ state: "blocked", reason, asks });
  });
  on("ui_prompt_end", () => {
    isAsking = false;
    report();
  });
});
