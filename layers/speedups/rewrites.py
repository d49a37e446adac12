"""Speed-ups across neighbouring layers. Each returns a new tree and leaves the original alone."""

import copy
from collections.abc import Iterator

from ... import layers as L
from ..geometry import pair
from . import compiled_stand_ins, stand_ins, transformer_stand_ins

# Types are compared exactly throughout: a user's subclass may compute anything.
SMOOTH = (L.GELU, L.ExactGELU, L.QuickGELU, L.SiLU, L.HardSwish)
COMPILED_IN_TRAINING = (*SMOOTH, L.SqueezeExcite)
FOR_EACH_TOKEN = (
    *(L.Sequential, L.Residual, L.Dense, L.LayerNorm, L.LayerScale, L.StochasticDepth, L.ReLU),
    *SMOOTH,
)


def speed_up(net: L.Layer, training: bool, fixed: bool = False, on_cpu: bool = True) -> L.Layer:
    """A tree that computes what `net` does, from the same variables, in the given mode only.

    `fixed` promises that the variables will not change. Without `on_cpu`, only what helps every
    device is done, and the result is made of standard ops.
    """

    def rewrite(layer: L.Layer, is_root: bool = False) -> L.Layer:
        chain = [part for part in _in_a_row(layer) if not _is_idle(part, training)]
        chain = _first_token_early(_pool_first(chain) if training else chain)
        output = (
            [stand_ins.InFloat32(chain.pop())] if is_root and _starts(chain[-1:], L.Dense) else []
        )
        parts = []
        while chain:
            count = _fusable(chain, training, on_cpu)
            parts.append(stand_in(*chain[:count]))
            del chain[:count]
        rewritten = L.Sequential(*parts, *output)
        rewritten.path = layer.path
        return rewritten

    def stand_in(layer: L.Layer, *followers: L.Layer) -> L.Layer:
        kind = type(layer)
        if kind in (L.Branches, L.Residual, L.PooledDepths):
            twin = copy.copy(layer)
            twin.parts = {name: rewrite(part) for name, part in L.children(layer).items()}
            return twin
        if kind is L.Conv2D:
            convolution = _convolution_for(layer) if on_cpu else stand_ins.FoldedConv
            return convolution(layer, *followers, fixed=fixed)
        if kind is L.Dense:
            return stand_ins.FoldedDense(layer, *followers, fixed=fixed, on_cpu=on_cpu)
        if _normalizes_maps(layer, training):
            if on_cpu:
                return compiled_stand_ins.ActivatedNorm(layer, *followers)
            return stand_ins.FusedBatchNorm(layer)
        if kind is L.MultiHeadAttention:
            return transformer_stand_ins.FoldedAttention(
                layer, *followers, fixed=fixed, on_cpu=on_cpu
            )
        if kind is L.PositionEmbedding and fixed:
            return transformer_stand_ins.FixedPositions(layer)
        return _with_fewer_passes(layer, training) if on_cpu else layer

    return rewrite(net, is_root=True)


def _with_fewer_passes(layer: L.Layer, training: bool) -> L.Layer:
    kind = type(layer)
    if kind is L.LayerNorm or (training and kind in COMPILED_IN_TRAINING):
        return compiled_stand_ins.Compiled(layer)
    if kind is L.StochasticDepth:
        return compiled_stand_ins.CompiledStochasticDepth(layer)
    return compiled_stand_ins.HashedDropout(layer) if kind is L.Dropout else layer


def _convolution_for(layer: L.Conv2D) -> type[stand_ins.Linear]:
    if pair(layer.dilation) != (1, 1):
        return stand_ins.FoldedConv
    if layer.groups == 1:
        return stand_ins.CheapestConv
    if layer.fits_depthwise_op() and layer.width == layer.groups:
        return stand_ins.Depthwise
    return stand_ins.FoldedConv


def _in_a_row(layer: L.Layer) -> Iterator[L.Layer]:
    if type(layer) is L.Sequential:
        for part in layer.parts.values():
            yield from _in_a_row(part)
    else:
        yield layer


def _is_idle(layer: L.Layer, training: bool) -> bool:
    drops = type(layer) in (L.Dropout, L.StochasticDepth)
    return drops and (layer.frozen or not training or not layer.rate)


def _pool_first(chain: list[L.Layer]) -> list[L.Layer]:
    """ReLU and bias keep the order of values, so after a max pool they do the same with less."""
    ordered: list[L.Layer] = []
    for layer in chain:
        place = len(ordered)
        while type(layer) is L.MaxPool and place and type(ordered[place - 1]) in (L.ReLU, L.Bias):
            place -= 1
        ordered.insert(place, layer)
    return ordered


def _first_token_early(chain: list[L.Layer]) -> list[L.Layer]:
    """After the last layer that mixes the tokens, only the one that will be read is needed."""
    for end, layer in enumerate(chain):
        place = end
        while type(layer) is L.FirstToken and place and _keeps_tokens_apart(chain[place - 1]):
            place -= 1
        if place < end:
            return [*chain[:place], transformer_stand_ins.OnlyFirstToken(layer), *chain[place:]]
    return chain


def _keeps_tokens_apart(layer: L.Layer) -> bool:
    return all(type(part) in FOR_EACH_TOKEN for _, part in L.walk(layer))


def _normalizes_maps(layer: L.Layer, training: bool) -> bool:
    """Whether it is a batch norm that takes its statistics from a batch of maps."""
    learns = training and not layer.frozen
    return type(layer) is L.BatchNorm and learns and len(layer.input_shape) == 3


def _fusable(chain: list[L.Layer], training: bool, on_cpu: bool) -> int:
    """How many leading layers make one: a linear layer, a fixed or learned scale, an activation."""
    if on_cpu and _normalizes_maps(chain[0], training):
        return 1 + _starts(chain[1:], L.ReLU, *SMOOTH)
    if _starts(chain, L.Conv2D, L.Dense, L.MultiHeadAttention) and _starts(chain[1:], L.LayerScale):
        return 2
    if _starts(chain, L.Dense) and _starts(chain[1:], L.ExactGELU) and not training:
        return 2
    count = 1
    if _starts(chain, L.Conv2D, L.Dense):
        count += _starts(chain[1:], L.BatchNorm) and (chain[1].frozen or not training)
        count += _starts(chain[count:], L.ReLU)
    return count


def _starts(chain: list[L.Layer], *kinds: type[L.Layer]) -> bool:
    return bool(chain) and type(chain[0]) in kinds
