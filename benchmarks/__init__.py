"""The programs that produce the figures in the docs. Each prints Markdown tables."""
