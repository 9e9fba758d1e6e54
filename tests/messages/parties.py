"""Stand-ins that have a mode, and the checks of consent as the service makes them."""

import json
import time
from contextlib import suppress
from pathlib import Path

import psutil
from harness import ClaudeActor, CodexActor
from harness.box import until

from watchd.discovery.provider_errors import ProviderErrors
from watchd.discovery.registry import ProviderRegistry, Root, SessionRef, shown_roots
from watchd.messages import senders
from watchd.model import Caller
from watchd.watch.scope import ProviderScope

PLUGIN_HOOKS = Path(__file__).parents[2] / "plugin/hooks/claude.json"


def claude_in(box, mode="default", settings=None, *, flags=(), runs="", **options):
    """A Claude Code that has had a turn in that mode. ``runs`` goes before its child's command."""
    actor = ClaudeActor(box, **options)
    given = ["--settings", json.dumps(settings)] if settings else []
    actor.command = [*_with_child(runs), *given, *flags]
    actor.launch(startedAt=round(time.time() * 1000) - 1000)
    box.callback(end_descendants, actor.process.pid)
    if mode:
        actor.record("user", message={"role": "user", "content": "Go."}, permissionMode=mode)
        actor.finish()
    return actor


def codex_in(box, sandbox="workspace-write", *, runs="", also=None, actor=None, **context):
    actor = actor or CodexActor(box)
    actor.command = _with_child(runs)
    actor.launch(also)
    box.callback(end_descendants, actor.process.pid)
    if sandbox:
        turn_in(actor, sandbox, **context)
    return actor


def turn_in(codex, sandbox, **context):
    policy = sandbox if isinstance(sandbox, dict) else {"type": sandbox}
    usual = {"cwd": codex.cwd, "approval_policy": "on-request", "sandbox_policy": policy}
    codex.prompt()
    codex.record("turn_context", **usual | context)
    codex.finish()


def _with_child(runs):
    return ["/bin/sh", "-c", f"{runs} /bin/sleep 3600 & wait", "sh"]


def end_descendants(pid):
    with suppress(psutil.Error):
        for child in psutil.Process(pid).children(recursive=True):
            with suppress(psutil.Error):
                child.kill()


def command_under(pid):
    """The process that stands for a command of the agent's."""

    def sleepers():
        below = psutil.Process(pid).children(recursive=True)
        return [each.pid for each in below if each.cmdline()[:1] == ["/bin/sleep"]]

    return until(sleepers, "the command")[0]


def scope_of(caller):
    registry = ProviderRegistry()
    providers = registry.at([*shown_roots(caller), *registry.default_roots(caller)[:2]])
    return ProviderScope(registry, providers, providers, ProviderErrors())


def identify(box, peer, **claims):
    caller = Caller.of({"home": str(box.home), "pid": peer} | claims, peer)
    return senders.identify(caller, scope_of(caller), time.monotonic())


def sender_in(actor):
    return identify(actor.box, command_under(actor.process.pid), env=actor.env)


def session_of(actor):
    (provider,) = ProviderRegistry().at([Root(actor.provider, str(actor.root))])
    provider.refresh(time.monotonic())
    return SessionRef(provider, actor.id)
