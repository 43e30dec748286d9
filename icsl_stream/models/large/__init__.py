"""Large pretrained networks as models. Nothing here imports torch."""
