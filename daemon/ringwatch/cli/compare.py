"""`ringwatch compare`."""

from typing import Annotated

from typer import Argument

from ringwatch.cli import options
from ringwatch.cli.inputs import Inputs, takes_inputs
from ringwatch.cli.terminal import print_json_line


@takes_inputs
def compare(
    members: Annotated[list[str], Argument(metavar="ACCOUNT...", help="Two or more ids.")],
    inputs: Inputs,
    as_json: options.Json = False,
    state: options.State = None,
    config: options.Config = None,
    accounts: options.Accounts = None,
    instruments: options.Instruments = None,
) -> None:
    """Test whether these accounts are related, against their whole market.

    It reads the files given. With none, it reads the state folder, even while the daemon runs.
    """
    import msgspec

    from ringwatch.cli.offline import engine_to_ask
    from ringwatch.cli.tables import print_comparison

    with engine_to_ask(inputs, state, config, accounts, instruments, search=False) as engine:
        comparison = engine.compare(members)
    if as_json:
        print_json_line(msgspec.json.encode(comparison))
    else:
        print_comparison(comparison)
