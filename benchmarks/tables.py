"""Prints results as Markdown tables, a row as soon as it is known."""


def print_table(title, header, rows):
    print(f"\n{title}\n\n| " + " | ".join(header) + " |\n" + "|---" * len(header) + "|")
    for row in rows:
        print("| " + " | ".join(row) + " |", flush=True)


def percent(share):
    return f"{100 * share:.2f}"
