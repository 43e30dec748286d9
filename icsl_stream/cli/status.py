from icsl_stream.cli import options


def status(
    brokers: options.Brokers = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Show the workers, the lag, the alerts that are firing, and each stream's scores."""
    import orjson

    from icsl_stream.cli.status_tables import print_status
    from icsl_stream.kafka.cluster import Cluster
    from icsl_stream.kafka.status.deployment import read_status
    from icsl_stream.settings import load_settings

    found = read_status(Cluster(load_settings(config, brokers=brokers, prefix=prefix)))
    if as_json:
        print(orjson.dumps(found).decode())
    else:
        print_status(found)
