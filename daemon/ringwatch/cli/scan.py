"""`ringwatch scan`."""

from ringwatch.cli import options
from ringwatch.cli.inputs import Inputs, takes_inputs
from ringwatch.cli.terminal import print_json_line


@takes_inputs
def scan(
    inputs: Inputs,
    as_json: options.Json = False,
    config: options.Config = None,
    accounts: options.Accounts = None,
    instruments: options.Instruments = None,
) -> None:
    """Run once on the latest data, and show every group that is there now."""
    import msgspec

    from ringwatch.cli.offline import scan_files
    from ringwatch.compute import open_pool
    from ringwatch.engine.engine import Engine
    from ringwatch.settings.root import load_settings

    settings = load_settings(
        config, inputs.flags | {"accounts": accounts, "instruments": instruments}
    )
    with open_pool(settings) as pool:
        engine = Engine(settings, pool)
        groups = scan_files(engine, inputs, settings)
    if as_json:
        for group in groups:
            print_json_line(msgspec.json.encode(group.data | {"members": group.members}))
    else:
        from ringwatch.cli.tables import print_groups

        print_groups(groups, engine.market.reference)
