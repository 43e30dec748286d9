from icsl_stream.cli import options


def status(
    brokers: options.Brokers = None,
    prefix: options.Prefix = None,
    config: options.Config = None,
    as_json: options.Json = False,
) -> None:
    """Show the lag, and each stream's counts and accuracy."""
    import orjson
    from rich.console import Console
    from rich.table import Column, Table

    from icsl_stream.service.cluster import Cluster
    from icsl_stream.service.status import read_status
    from icsl_stream.settings import load_settings

    found = read_status(Cluster(load_settings(config, brokers=brokers, prefix=prefix)))
    if as_json:
        print(orjson.dumps(found).decode())
        return
    print(f"Workers: {found['workers']}. Lag: {found['lag']:,} events and labels.")
    counts = ("events", "labels_seen", "pending")
    figures = (Column(name, justify="right") for name in (*counts, "accuracy"))
    table = Table(Column("stream", overflow="fold"), *figures, box=None, pad_edge=False)
    for stream, score in found["streams"].items():
        accuracy = "-" if score["accuracy"] is None else f"{score['accuracy']:.2%}"
        table.add_row(stream, *(f"{score[name]:,}" for name in counts), accuracy)
    Console(markup=False, emoji=False, highlight=False).print(
        table if table.rows else "No streams yet."
    )
