"""The bounded memory of labelled rows, and the strategies that choose them."""
