"""A sequence network on streams: a label extends its cache, and a query branches off it."""
