from pathlib import Path
from typing import Annotated

from typer import Option

from icsl_stream.cli import options


def train(
    out: Annotated[Path, Option(metavar="FILE", help="Where to write the weights.")] = Path(
        "gate.safetensors"
    ),
    streams: Annotated[
        int, Option(min=1, max=20_000, metavar="N", help="Synthetic streams to learn from.")
    ] = 1800,
    epochs: Annotated[int, Option(min=1, max=1000, metavar="N", help="Passes over them.")] = 8,
    seed: Annotated[int, Option(min=0, metavar="N", help="Decides all that is random.")] = 0,
    as_json: options.Json = False,
) -> None:
    """Train the built-in model's gate on synthetic drifting streams.

    The defaults give the weights that are shipped. Use others with --checkpoint.
    """
    import orjson

    from icsl_stream.cli.display import live_stages
    from icsl_stream.errors import IcslError
    from icsl_stream.output_file import output_file
    from icsl_stream.settings.deployment import GATE_SUFFIX

    if out.suffix != GATE_SUFFIX:
        raise IcslError(
            f"the name of the weights' file must end in {GATE_SUFFIX}, and {out} does not"
        )
    with output_file(out) as file, live_stages() as show:
        from icsl_stream.training.recipe import train_gate

        weights, losses = train_gate(streams, epochs, seed, show)
        file.buffer.write(weights)
    if as_json:
        print(orjson.dumps({"weights": str(out), "held_out": losses}).decode())
        return
    print(f"Wrote {out}. On synthetic streams that it did not learn from:")
    for name, scores in losses.items():
        print(f"{name:<12} accuracy {scores['accuracy']:.2%}, log loss {scores['log_loss']:.4f}")
