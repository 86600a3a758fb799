"""`ringwatch explain`."""

from typing import Annotated

from typer import Argument

from ringwatch.cli import options
from ringwatch.cli.inputs import Inputs, takes_inputs
from ringwatch.cli.terminal import print_json_line
from ringwatch.errors import UserError


@takes_inputs
def explain(
    account: Annotated[str, Argument(metavar="ACCOUNT", help="The account's id.")],
    inputs: Inputs,
    as_json: options.Json = False,
    state: options.State = None,
    config: options.Config = None,
    accounts: options.Accounts = None,
    instruments: options.Instruments = None,
) -> None:
    """Show an account's groups and nearest accounts, or why it is left out.

    It scans the files given. With none, it reads the state folder, even while the daemon runs.
    """
    import msgspec

    from ringwatch.cli.offline import engine_to_ask
    from ringwatch.cli.tables import print_explanation

    with engine_to_ask(inputs, state, config, accounts, instruments, search=True) as engine:
        explanation = engine.explain(account)
    if all(part["status"] == "unknown" for part in explanation["detectors"].values()):
        raise UserError(
            f"there is no recent data for the account {account!r}. "
            "Ids are text, so case and leading zeros count."
        )
    if as_json:
        print_json_line(msgspec.json.encode(explanation))
    else:
        print_explanation(explanation)
