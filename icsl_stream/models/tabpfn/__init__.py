"""TabPFN as a model. Only `weights` and `runner` import torch."""
