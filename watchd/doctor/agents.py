"""Each agent's folders, its versions, and how well its recent transcripts are understood."""

import os
import re
import subprocess
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from watchd.agents import AGENTS, USUAL
from watchd.client.caller import describe_self
from watchd.discovery.provider_errors import ProviderErrors
from watchd.discovery.registry import ProviderRegistry, kind_of, shown_roots
from watchd.doctor.findings import Finding, ok, problem, warning
from watchd.doctor.stores import remembered_roots
from watchd.errors import quoted
from watchd.install.clients import MCP_CLIENTS
from watchd.install.scopes import user_scope
from watchd.model import Caller, Damage, Unknown
from watchd.providers.base import Provider
from watchd.settings.paths import Home
from watchd.tail.marks import Gap

RECENT_SESSIONS = 50
_SAMPLE_SECONDS = 1.5  # For each folder.
_BATCHES_PER_SESSION = 4  # So that one huge transcript does not take all the time.
_VERSION_SECONDS = 5.0
_TYPES_NAMED = 8
_VERSION = re.compile(rb"\d+\.\d+\.\d+[\w.+-]*")


@dataclass
class _Sample:
    sessions: int = 0
    versions: list[str] = field(default_factory=list)
    unknown: Counter[str] = field(default_factory=Counter)
    damaged: list[str] = field(default_factory=list)
    unreadable: list[OSError] = field(default_factory=list)


def agents(home: Home) -> Iterator[Finding]:
    caller, registry = Caller.of(describe_self()), ProviderRegistry(home)
    shown, usual = shown_roots(caller), registry.default_roots(caller)
    roots = [*shown, *usual, *remembered_roots(home)]
    known = registry.at(root for root in roots if root.is_present)
    present = [provider for provider in known if os.path.exists(provider.root)]
    for provider in registry.at([*shown, *(root for root in usual if not root.path)]):
        if provider not in present:
            variables = AGENTS[provider.name].variables if provider.name in AGENTS else ()
            source = " or ".join(x for x in variables if x in caller.env) or home.config
            if str(source).startswith("XDG_") and " " not in str(source):
                continue  # It is set for every program, and does not say that this one is in use.
            yield warning(
                f"{source} names {provider.root}, which is not a folder.",
                f"Correct it, unless {provider.title} has yet to run there.",
                provider=provider.name,
            )
    if not present:
        looked = ", ".join(root.path for root in roots if root.path)
        examples = [next(iter(AGENTS[name].variables)) for name in USUAL]
        yield warning(
            f"No agent's folder was found. Looked for {looked}.",
            f"Run an agent once, or set its variable, such as {' or '.join(examples)}.",
        )
    errors = ProviderErrors()
    for name in dict.fromkeys(provider.name for provider in present):
        if name in MCP_CLIENTS and (program := MCP_CLIENTS[name](user_scope()).program):
            yield _check_program(name, program)
        for provider in present:
            if provider.name == name:
                with errors.of(provider):
                    yield from _check_folder(provider)
    for provider, message in errors.messages.items():
        yield problem(message, "Upgrade ccwatch, or report it.", provider=provider.name)


def _check_program(name: str, program: str) -> Finding:
    title = kind_of(name).title
    try:
        output = subprocess.run(
            [program, "--version"],
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=_VERSION_SECONDS,
        ).stdout
    except (OSError, subprocess.TimeoutExpired):
        output = b""
    if found := _VERSION.search(output):
        version = found[0].decode()
        return ok(f"{title} {version} is {program}.", provider=name, version=version)
    cure = "Run it with --version to see why."
    return warning(f"{program} does not tell its version.", cure, provider=name)


def _check_folder(provider: Provider) -> Iterator[Finding]:
    provider.refresh(time.monotonic())
    sample, count = _sample_recent(provider), len(provider.files)
    facts = {"provider": provider.name, "folder": provider.root}
    versions = ", ".join(sample.versions)
    written_by = f" The recent ones are from {versions}." if versions else ""
    noun = "session" if count == 1 else "sessions"
    yield ok(
        f"{provider.title} has {count} {noun} in {provider.root}.{written_by}",
        **facts,
        sessions=count,
        sessions_read=sample.sessions,
        versions=sample.versions,
    )
    if errors := [*provider.unreadable, *sample.unreadable]:
        others = f" ({len(errors)} cannot be in all)" if len(errors) > 1 else ""
        message = f"{errors[0].filename or provider.root} cannot be read: {errors[0].strerror}"
        yield problem(f"{message}{others}.", "Check its owner and permissions.", **facts)
    if provider.settings_error:
        yield warning(
            f"{provider.settings_error}. Sessions in a folder that it names are not found.",
            "Correct the file, and run `ccwatch daemon stop`.",
            **facts,
        )
    if sample.unknown:
        commonest = sample.unknown.most_common(_TYPES_NAMED)
        types = ", ".join(f"{quoted(name, 40)} ({times})" for name, times in commonest)
        yield warning(
            f"{provider.title} has written records of unknown types, which are ignored: {types}.",
            "If a wait misses something, upgrade ccwatch, or report these types.",
            **facts,
            unknown_records=dict(sample.unknown),
        )
    if sample.damaged:
        yield warning(
            f"{provider.title} sessions have lines that are no records: "
            f"{', '.join(sample.damaged)}.",
            "A wait that meets one reports a gap. Go on from the cursor that it gives.",
            **facts,
            damaged_sessions=sample.damaged,
        )


def _sample_recent(provider: Provider) -> _Sample:
    sample = _Sample()
    recent = sorted(provider.files, key=provider.written_at, reverse=True)[:RECENT_SESSIONS]
    give_up = time.monotonic() + _SAMPLE_SECONDS
    for session_id in recent:
        try:
            _read(provider, session_id, sample)
        except OSError as error:
            sample.unreadable.append(error)
        except Gap:
            continue  # It changed under the read.
        if time.monotonic() > give_up:
            break
    return sample


def _read(provider: Provider, session_id: str, sample: _Sample) -> None:
    reader = provider.reader(session_id)
    for _ in range(_BATCHES_PER_SESSION):
        steps, more = reader.read((Unknown, Damage))
        for entry in (entry for step in steps for entry in step.entries):
            if isinstance(entry, Unknown):
                sample.unknown[entry.type] += 1
            elif session_id not in sample.damaged:
                sample.damaged.append(session_id)
        if not more:
            break
    sample.sessions += 1
    if (version := reader.details.version) and version not in sample.versions:
        sample.versions.append(version)
