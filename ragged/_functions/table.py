"""The torch functions that take a tensor, and the rule for each. Any other is refused."""

from collections.abc import Callable
from typing import Any

import torch

from ragged._functions import rules
from ragged._functions.call import Axes, Call, pointwise
from ragged._functions.rules import Along, Layer

Rule = Callable[[Call], Any]

_POINTWISE = """
    abs absolute acos acosh add addcdiv addcmul angle arccos arccosh arcsin arcsinh arctan arctan2
    arctanh asin asinh atan atan2 atanh bitwise_and bitwise_left_shift bitwise_not bitwise_or
    bitwise_right_shift bitwise_xor ceil clamp clamp_max clamp_min clip conj copysign cos cosh
    deg2rad digamma div divide entr eq erf erfc erfcx erfinv exp exp2 expit expm1 fix float_power
    floor floor_divide fmax fmin fmod frac frexp gammaln gcd ge greater greater_equal gt heaviside
    hypot i0 isclose isfinite isinf isnan isneginf isposinf lcm ldexp le lerp less less_equal lgamma
    log log10 log1p log2 log_ndtr logaddexp logaddexp2 logical_and logical_not logical_or
    logical_xor logit lt masked_fill maximum minimum mul multiply nan_to_num ndtr ndtri ne neg
    negative nextafter not_equal positive pow rad2deg reciprocal remainder round rsqrt rsub sgn sign
    signbit sin sinc sinh sqrt square sub subtract tan tanh true_divide trunc xlog1py xlogy

    celu elu gelu hardshrink hardsigmoid hardswish hardtanh leaky_relu logsigmoid mish relu relu6
    rrelu selu sigmoid silu softplus softshrink softsign tanhshrink threshold

    alpha_dropout bernoulli dropout poisson
    empty_like full_like ones_like rand_like randint_like randn_like zeros_like
"""
_CONVERSIONS = "bfloat16 bool clone contiguous cpu cuda detach double float half int long"
_OPERATORS = "and eq floordiv lshift mod ne or pow rshift xor"
_ONLY_IN_PLACE = "copy_ fill_ normal_ requires_grad_ uniform_ zero_"
_LOSSES = """
    binary_cross_entropy binary_cross_entropy_with_logits hinge_embedding_loss huber_loss kl_div
    l1_loss margin_ranking_loss mse_loss poisson_nll_loss smooth_l1_loss soft_margin_loss
"""
_WITH_THE_AXIS_SECOND = """
    all amax amin aminmax any argmax argmin cummax cummin cumprod cumsum gather log_softmax
    logcumsumexp logsumexp mean median nanmean nansum narrow prod scatter scatter_add select softmax
    softmin std std_mean sum unflatten var var_mean
"""

_BY_NAMES: dict[str, Rule] = {
    _POINTWISE: pointwise,
    _CONVERSIONS: pointwise,
    " ".join(f"Tensor.__{name}__" for name in _OPERATORS.split()): pointwise,
    " ".join(f"{name}_" for name in _POINTWISE.split()): rules.in_place,
    _ONLY_IN_PLACE: rules.in_place,
    _LOSSES: rules.loss,
    "cross_entropy nll_loss": rules.class_loss,
    "where": rules.where,
    "max min": rules.extreme,
    "matmul": rules.matmul,
    "prelu": rules.prelu,
    "reshape view": rules.reshape,
    "to type_as": rules.converted_like,
    "is_complex is_floating_point numel": rules.on_values,
    "__getitem__": rules.rows_of_table,
    "bucketize nn.functional.embedding one_hot": Layer(),
    "linear": Layer(1),
    "bilinear": Layer(1, inputs=2),
    "tril triu": Layer(2),
    "layer_norm rms_norm": Layer(rules.normalised_axes),
    "pad": Layer(rules.padded_axes),
    _WITH_THE_AXIS_SECOND: Along([Axes(1)]),
    "argsort glu sort": Along([Axes(1, default=-1)]),
    "cat concat concatenate unbind": Along([Axes(1, default=0)]),
    "norm take_along_dim vector_norm": Along([Axes(2)]),
    "diff kthvalue topk": Along([Axes(2, default=-1)]),
    "chunk split tensor_split": Along([Axes(2, default=0)], has_parameters=True),
    "normalize": Along([Axes(2, default=1)]),
    "gumbel_softmax": Along([Axes(4, default=-1)]),
    "repeat_interleave": Along([Axes(2)], has_parameters=True),
    "roll": Along([Axes(2, ("dims",))]),
    "flip": Along([Axes(1, ("dims",))], is_variadic=True),
    "count_nonzero squeeze": Along([Axes(1)], is_variadic=True),
    "index_select": Along([Axes(1)], has_parameters=True),
    "stack unsqueeze": Along([Axes(1, default=0)], adds_axis=True),
    "cosine_similarity": Along([Axes(2, default=1)], broadcasts=True),
    "vecdot": Along([Axes(2, default=-1)], broadcasts=True),
    "flatten": Along([Axes(1, ("start_dim",), 0), Axes(2, ("end_dim",), -1)]),
    "transpose": Along([Axes(1, ("dim0",)), Axes(2, ("dim1",))]),
    "movedim": Along([Axes(1, ("source",)), Axes(2, ("destination",))]),
}
_NAMESPACES = "torch", "torch.nn.functional", "torch.special", "torch.linalg", "torch.Tensor"


def _find(dotted: str) -> Any:
    found: Any = torch
    for part in dotted.split(".")[1:]:
        found = getattr(found, part, None)
    return found


# A name stands for the function of that name in each namespace that has one.
RULES: dict[str, tuple[Callable[..., Any], Rule]] = {
    dotted: (function, rule)
    for names, rule in _BY_NAMES.items()
    for name in names.split()
    for namespace in _NAMESPACES
    if callable(function := _find(dotted := f"{namespace}.{name}"))
}
NAMES = {function: dotted for dotted, (function, _) in reversed(RULES.items())}
