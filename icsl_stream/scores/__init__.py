"""Running counts and scores."""
