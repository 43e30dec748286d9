# mypy: ignore-errors
"""The selective scan of `mamba.scan` and its gradient, as Triton kernels.

Each program walks along one sequence for a few channels, in tiles of [tokens, channels, state]. The
forward kernel stores only the state that each tile starts from, and the backward kernel recomputes
the others.
"""

import triton
import triton.language as tl

TILE_TOKENS, TILE_CHANNELS = tl.constexpr(16), tl.constexpr(16)


@triton.jit
def _join(decay, drive, next_decay, next_drive):
    return decay * next_decay, drive * next_decay + next_drive


@triton.jit
def _places(first, tokens, columns, width):
    """Offsets into [batch, tokens, width] of a tile's tokens, and which of them exist."""
    token = first + tl.arange(0, TILE_TOKENS)[:, None]
    return (tl.program_id(0).to(tl.int64) * tokens + token) * width + columns, token < tokens


@triton.jit
def _load(values, first, tokens, columns, width):
    places, exists = _places(first, tokens, columns, width)
    return tl.load(values + places, exists, 0).to(tl.float32)


@triton.jit
def _store(values, tile, first, tokens, columns, width):
    places, exists = _places(first, tokens, columns, width)
    tl.store(values + places, tile, exists)


@triton.jit
def _row(tile, at):
    return tl.sum(tl.where(tl.arange(0, TILE_TOKENS)[:, None, None] == at, tile, 0), 0)


@triton.jit
def forward(signal, step, rate, write, read, result, starts, tokens, channels, size: tl.constexpr):
    channel, slot = (
        tl.program_id(1) * TILE_CHANNELS + tl.arange(0, TILE_CHANNELS),
        tl.arange(0, size),
    )
    cell, tiles = channel[:, None] * size + slot, tl.cdiv(tokens, TILE_TOKENS)
    rates, state = tl.load(rate + cell), tl.zeros((TILE_CHANNELS, size), tl.float32)
    for tile in range(tiles):
        at = tile * TILE_TOKENS
        tl.store(
            starts + (tl.program_id(0).to(tl.int64) * tiles + tile) * channels * size + cell, state
        )
        steps = _load(step, at, tokens, channel, channels)[:, :, None]
        signals = _load(signal, at, tokens, channel, channels)[:, :, None]
        drives = steps * signals * _load(write, at, tokens, slot, size)[:, None, :]
        kept, states = tl.associative_scan((tl.exp(steps * rates), drives), 0, _join)
        states += kept * state
        results = tl.sum(states * _load(read, at, tokens, slot, size)[:, None, :], 2)
        _store(result, results, at, tokens, channel, channels)
        state = _row(states, TILE_TOKENS - 1)


@triton.jit
def backward(
    signal, step, rate, write, read, starts, slope,
    d_signal, d_step, d_rate, d_write, d_read,
    tokens, channels, size: tl.constexpr,
):  # fmt: skip
    """`d_rate` is left to be summed over the batch, and `d_write` and `d_read` over programs."""
    channel, slot = (
        tl.program_id(1) * TILE_CHANNELS + tl.arange(0, TILE_CHANNELS),
        tl.arange(0, size),
    )
    cell, tiles = channel[:, None] * size + slot, tl.cdiv(tokens, TILE_TOKENS)
    own, all_slots = tl.program_id(1) * size + slot, tl.num_programs(1) * size
    rates, later = tl.load(rate + cell), tl.zeros((TILE_CHANNELS, size), tl.float32)
    d_rates = tl.zeros((TILE_CHANNELS, size), tl.float32)
    for done in range(tiles):
        tile = tiles - 1 - done
        at = tile * TILE_TOKENS
        state = tl.load(
            starts + (tl.program_id(0).to(tl.int64) * tiles + tile) * channels * size + cell
        )
        steps = _load(step, at, tokens, channel, channels)
        signals = _load(signal, at, tokens, channel, channels)
        writes = _load(write, at, tokens, slot, size)[:, None, :]
        inputs = (steps * signals)[:, :, None]
        drives = inputs * writes
        kept, states = tl.associative_scan((tl.exp(steps[:, :, None] * rates), drives), 0, _join)
        states += kept * state

        slopes = _load(slope, at, tokens, channel, channels)[:, :, None]
        decays = tl.exp(_load(step, at + 1, tokens, channel, channels)[:, :, None] * rates)
        pulls = slopes * _load(read, at, tokens, slot, size)[:, None, :]
        kept, d_states = tl.associative_scan((decays, pulls), 0, _join, reverse=True)
        d_states += kept * later
        later = _row(d_states, 0)

        d_inputs, d_exponents = tl.sum(d_states * writes, 2), d_states * (states - drives)
        d_rates += tl.sum(d_exponents * steps[:, :, None], 0)
        d_steps = d_inputs * signals + tl.sum(d_exponents * rates, 2)
        _store(d_signal, d_inputs * steps, at, tokens, channel, channels)
        _store(d_step, d_steps, at, tokens, channel, channels)
        _store(d_write, tl.sum(d_states * inputs, 1), at, tokens, own, all_slots)
        _store(d_read, tl.sum(states * slopes, 1), at, tokens, own, all_slots)
    tl.store(d_rate + tl.program_id(0) * channels * size + cell, d_rates)
