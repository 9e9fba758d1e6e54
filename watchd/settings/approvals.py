"""What `install` writes into an agent's settings about approvals, and the engine reads back."""

#: The command that Codex runs before it asks for an approval.
APPROVAL_HOOK = "hook approval"
#: The command that Claude Code runs before its model gets a message, and the words that mark one.
MESSAGE_HOOK, MESSAGE_MARK = "hook message", "[ccwatch message msg_"
#: The command that approves the tools below in Copilot CLI.
COPILOT_HOOK = "hook copilot"
#: The command that Gemini CLI runs as it takes a session or a prompt, and before it asks.
GEMINI_HOOK = "hook gemini"
#: The tools that read, wait, signal, answer or add, and `ask_waiter`, which prompts nobody.
APPROVED_TOOLS = """
    wait_for_session send_session_signal request_wake search_sessions recall list_recent_sessions
    ask_waiter answer_message
    get_session_messages generate_session_anchor list_session_anchors recover_context sync_index
    list_sources save_bookmark list_bookmarks show_bookmark restore_bookmark export_bookmark
    read_message
""".split()
#: The others, which are left to the agent's own prompt.
UNAPPROVED_TOOLS = "ask_session", "cancel_message", "delete_bookmark"
