"""What comes before the work, in ways that several agents have."""

from rig import until
from rig.server import DEFAULT_TEXT

from ..plans import EVERY, HEADLESS, TERMINAL, Slot, scenario
from ..playing import PAST_ANSWER, work_in_the_past

START = Slot.START


def typed_first(run, line, shown):
    """After earlier work and the arming, type a command that is no work."""

    def type_it():
        run.terminal.send(line)
        run.terminal.see(shown)

    run.has_past = True
    run.before_prompt.append(type_it)


def resuming(run, arguments):
    """``arguments`` takes the id of a session that a headless run has left."""

    def prepare():
        work_in_the_past(run)
        run.last_args += arguments(run.session)

    run.before_start.append(prepare)


@scenario(START, mode=TERMINAL, weight=3)
def second_task(run):
    run.has_past = True


@scenario(START, claims="session", weight=2)
def resume(run):
    resuming(run, lambda session: ["--resume" if run.claude else "resume", session])


@scenario(START, EVERY, HEADLESS, claims="session")
def resume_latest(run):
    words = {"codex": ["resume", "--last"], "gemini": ["--resume", "latest"]}
    resuming(run, lambda _: words.get(run.plan.agent, ["--continue"]))


@scenario(START, claims="session", weight=2)
def fork(run):
    words = ["--fork-session", "--resume"] if run.claude else ["fork"]
    resuming(run, lambda session: [*words, session])
    run.before_arming.append(lambda: setattr(run, "session", None))


@scenario(START, mode=TERMINAL, claims="server", weight=2)
def clear(run):
    run.has_past = True
    run.before_prompt.extend([lambda: run.terminal.send("/clear"), lambda: await_empty_screen(run)])


@scenario(START, mode=TERMINAL, claims="session server")
def resume_in_place(run):
    def resume_it():
        run.terminal.send(f"/resume {earlier[0]}")
        run.terminal.see(PAST_ANSWER)

    def prepare():
        work_in_the_past(run)
        earlier.append(run.session)
        run.session = None

    earlier = []
    run.before_start.append(prepare)
    run.before_prompt.append(resume_it)


@scenario(START, mode=TERMINAL)
def compact(run):
    typed_first(run, "/compact", "ompacted")


@scenario(START, mode=TERMINAL)
def rename(run):
    typed_first(run, "/rename ports", "to: ports" if run.claude else "· ports")


@scenario(START, mode=TERMINAL)
def recap(run):
    run.world.model.verdicts["summary"] = [{"summary": DEFAULT_TEXT, "next_action": None}]
    typed_first(run, "/recap", DEFAULT_TEXT)


@scenario(START, mode=TERMINAL, claims="session")
def change_directory(run):
    inner = run.write("inner/README", "A line.\n").parent
    # A slow Codex takes a second slash for the choice of a command from its menu.
    typed_first(run, "/cd inner", f"{'Moved to' if run.claude else 'changed to:'} {inner}")


@scenario(START, mode=TERMINAL)
def rewind(run):
    def take_back():
        if run.claude:
            run.terminal.send("/rewind")
            run.questions += 1  # Its menu is a dialog.
            run.terminal.press("Up", "Enter")
            run.terminal.see("Restore conversation")
            run.terminal.press("Enter")
        else:
            run.terminal.press("Escape", "Escape", "Enter")
        until(lambda: PAST_ANSWER not in run.terminal.screen(), "the rewind")
        run.terminal.press("C-e", "C-u")

    run.has_past = True
    run.before_prompt.append(take_back)


@scenario(START, mode=TERMINAL, claims="END server", weight=0)
def exit_unprompted(run):
    run.has_past = run.leaves_idle = run.ends_early = True
    run.before_prompt.append(lambda: run.terminal.exit())
    run.prompt = None


def await_empty_screen(run):
    until(lambda: PAST_ANSWER not in run.terminal.screen(), "an empty screen")
