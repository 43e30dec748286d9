"""`icsl train`: trains the built-in model's gate, or a network, on synthetic data."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from typer import Context, Option

from icsl_stream.cli import options
from icsl_stream.errors import IcslError

if TYPE_CHECKING:
    from icsl_stream.training.networks.run import TrainingRun

# Options for every architecture, and those for the gate alone. All others are for networks alone.
SHARED_OPTIONS = {"out", "arch", "seed", "as_json"}
GATE_OPTIONS = {"streams", "epochs"}


def _number(text: str, least: int, most: int, metavar: str = "N") -> Any:
    return Option(min=least, max=most, metavar=metavar, help=text)


def train(
    context: Context,
    arch: Annotated[
        Literal["gate", "neox", "mamba", "jamba", "tabpfn"], Option(help="What to train.")
    ] = "gate",
    out: Annotated[
        Path | None,
        Option(metavar="FILE", help="The weights.  [default: ARCH.safetensors, or tabpfn.ckpt]"),
    ] = None,
    seed: Annotated[int, _number("Decides all that is random.", 0, 2**63 - 1)] = 0,
    streams: Annotated[int, _number("Gate: synthetic streams to learn from.", 1, 20_000)] = 1800,
    epochs: Annotated[int, _number("Gate: passes over them.", 1, 1000)] = 8,
    size: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="tiny, small, or one of the paper's, such as 5m.  [default: small; tiny on a CPU]",
        ),
    ] = None,
    prior: Annotated[
        Literal["drift", "static"] | None,
        Option(help="[default: drift, but static for tabpfn and the paper's recipe]"),
    ] = None,
    recipe: Annotated[
        Literal["tiny", "short", "paper"] | None,
        Option(help="How long, and on what sizes of table.  [default: short; tiny on a CPU]"),
    ] = None,
    steps: Annotated[int | None, _number("Batches.  [default: the recipe's]", 1, 10**9)] = None,
    stop_at: Annotated[
        int | None, _number("Write the weights at this step; the run can resume.", 1, 10**9)
    ] = None,
    device: options.Device = None,
    precision: Annotated[
        Literal["auto", "float32", "bfloat16"], Option(help="auto is bfloat16 on CUDA.")
    ] = "auto",
    compiles: Annotated[bool, Option("--compile", help="Compile the layers first.")] = False,
    workers: Annotated[int, _number("More processes to draw tables.", 0, 256)] = 0,
    save_every: Annotated[int, _number("Between saves for resuming.", 0, 86_400, "SECONDS")] = 30,
    as_json: options.Json = False,
) -> None:
    """Train the built-in model's gate, or a network, on synthetic data.

    The defaults give the gate that is shipped. Use other weights with --checkpoint. A network's
    training resumes when the same command is run again, and torchrun spreads it over GPUs.
    """
    from icsl_stream.settings import checked_settings
    from icsl_stream.settings.deployment import GATE_SUFFIX

    _refuse_unused_options(context, arch)
    suffix = ".ckpt" if arch == "tabpfn" else GATE_SUFFIX
    out = out or Path(arch + suffix)
    if out.suffix != suffix:
        raise IcslError(f"the name of the weights' file must end in {suffix}, and {out} does not")
    if arch == "gate":
        _train_gate(out, streams, epochs, seed, as_json)
        return
    device = checked_settings({"device": device or "auto"}).device

    from icsl_stream.models.networks.loading import choose_device
    from icsl_stream.training.networks.job import Job
    from icsl_stream.training.networks.run import TrainingRun

    prior = prior or ("static" if arch == "tabpfn" or recipe == "paper" else "drift")
    usual_size, usual_recipe = (
        ("tiny", "tiny") if choose_device(device) == "cpu" else ("small", "short")
    )
    job = Job(arch, size or usual_size, prior, recipe or usual_recipe, steps, seed)
    run = TrainingRun(job, out, precision, compiles, workers, save_every, stop_at)
    _train_network(run, device, as_json)


def _refuse_unused_options(context: Context, arch: str) -> None:
    """Refuse an option that was given although this architecture would ignore it."""
    for option in context.command.params:
        name = str(option.name)
        is_unused = name not in SHARED_OPTIONS and (name in GATE_OPTIONS) != (arch == "gate")
        if is_unused and context.params[name] != option.default:
            raise IcslError(f"{option.opts[0]} does not apply to --arch {arch}")


def _train_gate(out: Path, streams: int, epochs: int, seed: int, as_json: bool) -> None:
    import orjson

    from icsl_stream.cli.display import live_stages
    from icsl_stream.output_file import output_file

    with output_file(out) as file, live_stages() as show:
        from icsl_stream.training.gate.train import train_gate

        weights, losses = train_gate(streams, epochs, seed, show)
        file.buffer.write(weights)
    if as_json:
        print(orjson.dumps({"weights": str(out), "held_out": losses}).decode())
        return
    print(f"Wrote {out}. On synthetic streams that it did not learn from:")
    for name, scores in losses.items():
        print(f"{name:<12} accuracy {scores['accuracy']:.2%}, log loss {scores['log_loss']:.4f}")


def _train_network(run: "TrainingRun", device: str, as_json: bool) -> None:
    import orjson

    from icsl_stream.cli.display import live_stages
    from icsl_stream.training.networks.distributed import joined_process_group

    with joined_process_group(device) as group:
        if not group.is_main:
            run.train(group, lambda *_: None)
            return
        with live_stages() as show:
            loss = run.train(group, show)
    if as_json:
        summary = {"weights": str(run.out), "curve": str(run.curve_file), "log_loss": loss}
        print(orjson.dumps(summary).decode())
        return
    print(f"Wrote {run.out}, and its loss curve to {run.curve_file}. Last log loss: {loss:.4f}")
