"""``ccwatch completion``."""

import click
from click.shell_completion import BashComplete, FishComplete, ZshComplete

from ccwatch_cli.output import say

_SHELLS = {shell.name: shell for shell in (BashComplete, ZshComplete, FishComplete)}


@click.command()
@click.argument("shell", type=click.Choice(list(_SHELLS)))
@click.pass_context
def completion(context: click.Context, shell: str) -> None:
    """Print the script that makes Tab complete ccwatch.

    \b
    bash, in ~/.bashrc:               eval "$(ccwatch completion bash)"
    zsh, in ~/.zshrc after compinit:  eval "$(ccwatch completion zsh)"
    fish, in config.fish:             ccwatch completion fish | source
    """
    script = _SHELLS[shell](context.find_root().command, {}, "ccwatch", "_CCWATCH_COMPLETE")
    say(script.source(), wrap=False)
