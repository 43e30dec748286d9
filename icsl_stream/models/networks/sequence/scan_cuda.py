"""Wraps the selective scan's Triton kernels as torch operators, for autograd and torch.compile."""

from typing import Any

import torch
from torch import Tensor

from icsl_stream.models.networks.sequence import scan_kernels

TOKENS = scan_kernels.TILE_TOKENS.value
CHANNELS = scan_kernels.TILE_CHANNELS.value


@torch.library.custom_op("icsl::scan", mutates_args=())
def fused_scan(
    signal: Tensor, step: Tensor, rate: Tensor, write: Tensor, read: Tensor
) -> tuple[Tensor, Tensor]:
    """The result of `mamba.scan`, and each tile's first state, which the gradient needs."""
    results = _empty_results(signal, step, rate, write, read)
    _launch(scan_kernels.forward, [signal, step, rate, write, read, *results])
    return results


@torch.library.custom_op("icsl::scan_gradient", mutates_args=())
def _gradient(given: list[Tensor]) -> list[Tensor]:
    parts = _empty_gradients(given)
    _launch(scan_kernels.backward, given + parts)
    return parts


def _empty_results(signal: Tensor, step: Tensor, rate: Tensor, *_: Tensor) -> tuple[Tensor, Tensor]:
    """Allocates the outputs of `fused_scan`."""
    batch, tokens, _channels = signal.shape
    starts = rate.new_empty(
        batch, (tokens + TOKENS - 1) // TOKENS, *rate.shape, dtype=torch.float32
    )
    return signal.new_empty(signal.shape), starts


def _empty_gradients(given: list[Tensor]) -> list[Tensor]:
    """Allocates the outputs of `_gradient`."""
    signal, step, rate, *_ = given
    batch, tokens, channels = signal.shape
    by_program = batch, tokens, channels // CHANNELS, rate.shape[1]
    summed = [rate.new_empty(shape) for shape in ((batch, *rate.shape), by_program, by_program)]
    return [signal.new_empty(signal.shape), step.new_empty(step.shape), *summed]


def _launch(kernel: Any, tensors: list[Tensor]) -> None:
    batch, tokens, channels = tensors[0].shape
    size = tensors[2].shape[1]
    with torch.cuda.device_of(tensors[0]):
        kernel[batch, channels // CHANNELS](
            *(each.contiguous() for each in tensors), tokens, channels, size, num_warps=4
        )


def _save_for_backward(ctx: Any, inputs: tuple[Tensor, ...], output: tuple[Tensor, Tensor]) -> None:
    ctx.save_for_backward(*inputs, output[1])


def _backward(ctx: Any, result_gradient: Tensor, _: Tensor) -> tuple[Tensor, ...]:
    signal, step, rate, write, read = _gradient([*ctx.saved_tensors, result_gradient])
    return signal, step, rate.sum(0), write.sum(2), read.sum(2)


fused_scan.register_fake(_empty_results)
_gradient.register_fake(_empty_gradients)
fused_scan.register_autograd(_backward, setup_context=_save_for_backward)
