"""Checkpoints of the real architectures, with random weights."""

from dataclasses import asdict

ARCHS = ["neox", "mamba", "jamba"]


def save_random_checkpoint(path, **sizes):
    import torch
    from tabpfn.architectures.tabpfn_v2 import TabPFNV2Config, get_architecture

    torch.manual_seed(0)
    config = TabPFNV2Config(max_num_classes=10, **sizes)
    return save_with_random_weights(path, get_architecture(config), config=asdict(config))


def save_with_random_weights(path, model, **entries):
    import torch

    # Output projections start at zero, which would give every row the same answer.
    for weights in model.parameters():
        if weights.ndim > 1:
            torch.nn.init.normal_(weights, std=1.5 * weights.shape[-1] ** -0.5)
    torch.save({"state_dict": model.state_dict(), **entries}, path)
    return path


def save_random_tabicl_checkpoint(path):
    import torch
    from tabicl._model.tabicl import TabICL

    torch.manual_seed(0)
    config = {"embed_dim": 16, "col_num_inds": 8, "row_num_cls": 2, "zero_init": False}
    for stage in ("col", "row", "icl"):
        config |= {f"{stage}_num_blocks": 1, f"{stage}_nhead": 2}
    torch.save({"state_dict": TabICL(**config).state_dict(), "config": config}, path)
    return path


def save_random_sequence_checkpoint(folder, preset):
    import torch

    from icsl_stream.models.networks.sequence.checkpoint import to_bytes
    from icsl_stream.models.networks.sequence.config import PRESETS
    from icsl_stream.models.networks.sequence.network import SequenceNetwork

    torch.manual_seed(0)
    network = SequenceNetwork(PRESETS[f"{preset}-tiny" if preset in ARCHS else preset])
    for name, weights in network.named_parameters():  # large enough for the context to matter
        if weights.ndim == 2 and "A_log" not in name:
            spread = 1 if name.startswith("embed") else 1.5 * weights.shape[-1] ** -0.5
            torch.nn.init.normal_(weights, std=spread)
    path = folder / f"{preset}.safetensors"
    path.write_bytes(to_bytes(network))
    return path


def reference_probabilities(checkpoint, rows, labels, queries, **options):
    """What `TabPFNClassifier` says when it is called by hand, as {class: probability} per query."""
    import numpy as np
    import torch
    from tabpfn import TabPFNClassifier

    # Only `categorical_features_indices` makes a column categorical.
    types = {"MIN_UNIQUE_FOR_NUMERICAL_FEATURES": 0, "MAX_UNIQUE_FOR_CATEGORICAL_FEATURES": 10**6}
    options = {"inference_precision": torch.float32, "inference_config": types} | options
    classifier = TabPFNClassifier(model_path=checkpoint, n_estimators=4, **options)
    answers = classifier.fit(np.array(rows), np.array(labels)).predict_proba(np.array(queries))
    return [dict(zip(map(str, classifier.classes_), row, strict=True)) for row in answers.tolist()]
