import typer

app = typer.Typer(
    help="Inspect and manage a stream's memory, on a running deployment.", no_args_is_help=True
)
