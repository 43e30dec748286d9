"""The bounded memory of labelled rows."""
