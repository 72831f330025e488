"""The functions of NumPy and torch that take a tensor, and the rule for each. Others are refused.

A name stands for the function of that name in each of a library's namespaces that has one.
"""

from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

from ragged._protocols import rules
from ragged._protocols.call import Axes, Call, pointwise
from ragged._protocols.rules import Along, Layer

Rule = Callable[[Call], Any]

# NumPy has many of these as ufuncs, which reach `__array_ufunc__` and need no rule.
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
_WITH_THE_AXIS_SECOND = """
    all amax amin aminmax any argmax argmin cummax cummin cumprod cumsum cumulative_prod
    cumulative_sum gather log_softmax logcumsumexp logsumexp mean median nanargmax nanargmin
    nancumprod nancumsum nanmax nanmean nanmedian nanmin nanprod nanstd nansum nanvar narrow prod
    ptp scatter scatter_add softmax softmin std std_mean sum unflatten var var_mean
"""
_CONVERSIONS = "bfloat16 bool clone contiguous cpu cuda detach double float half int long"
_OPERATORS = "and eq floordiv lshift mod ne or pow rshift xor"
_LOSSES = """
    binary_cross_entropy binary_cross_entropy_with_logits hinge_embedding_loss huber_loss kl_div
    l1_loss margin_ranking_loss mse_loss poisson_nll_loss smooth_l1_loss soft_margin_loss
"""
_ON_TEXT = """
    capitalize center decode encode expandtabs ljust lower mod multiply partition replace rjust
    rpartition swapcase title translate upper zfill
"""

# These names mean the same in both libraries, or only one of them has the name.
SHARED: dict[str, Rule] = {
    _POINTWISE: pointwise,
    "where": rules.where,
    "isin": rules.against_table,
    "tril triu": Layer(2),
    _WITH_THE_AXIS_SECOND: Along([Axes(1)]),
    "argsort glu sort": Along([Axes(1, default=-1)]),
    "cat concat concatenate unbind unstack": Along([Axes(1, default=0)]),
    "norm take_along_dim vector_norm": Along([Axes(2)]),
    "argpartition diff kthvalue partition take_along_axis topk": Along([Axes(2, default=-1)]),
    "array_split chunk split tensor_split": Along([Axes(2, default=0)], has_parameters=True),
    "roll": Along([Axes(2, ("dims", "axis"))]),
    "flip": Along([Axes(1, ("dims", "axis"))], is_variadic=True),
    "count_nonzero squeeze": Along([Axes(1)], is_variadic=True),
    "average index_select": Along([Axes(1)], has_parameters=True),
    "expand_dims stack unsqueeze": Along([Axes(1, default=0)], adds_axes=True),
    "vecdot": Along([Axes(2, default=-1)], broadcasts=True),
    "moveaxis movedim": Along([Axes(1, ("source",)), Axes(2, ("destination",))]),
}
ONLY_NUMPY: dict[str, Rule] = {
    "around astype copy imag real": pointwise,
    "full_like": rules.numpy_full_like,
    "where": rules.numpy_where,
    " ".join(f"strings.{name}" for name in _ON_TEXT.split()): rules.on_text,
    "digitize interp": rules.against_table,
    "max min": Along([Axes(1)]),
    "repeat take": Along([Axes(2)], has_parameters=True),
    "swapaxes": Along([Axes(1, ("axis1",)), Axes(2, ("axis2",))]),
}
ONLY_TORCH: dict[str, Rule] = {
    _CONVERSIONS: pointwise,
    " ".join(f"Tensor.__{name}__" for name in _OPERATORS.split()): pointwise,
    " ".join(f"{name}_" for name in _POINTWISE.split()): rules.in_place,
    "copy_ fill_ normal_ requires_grad_ uniform_ zero_": rules.in_place,
    _LOSSES: rules.loss,
    "cross_entropy nll_loss": rules.class_loss,
    "max min": rules.extreme,
    "matmul": rules.matmul,
    "prelu": rules.prelu,
    "reshape view": rules.reshape,
    "reshape_as view_as": rules.shaped_like,
    "to type_as": rules.converted_like,
    "is_complex is_floating_point numel": rules.on_values,
    "__getitem__": rules.rows_of_table,
    "bucketize nn.functional.embedding one_hot": Layer(),
    "linear": Layer(1),
    "bilinear": Layer(1, inputs=2),
    "layer_norm rms_norm": Layer(rules.normalised_axes),
    "pad": Layer(rules.padded_axes),
    "select": Along([Axes(1)]),
    "normalize": Along([Axes(2, default=1)]),
    "gumbel_softmax": Along([Axes(4, default=-1)]),
    "repeat_interleave": Along([Axes(2)], has_parameters=True),
    "cosine_similarity": Along([Axes(2, default=1)], broadcasts=True),
    "flatten": Along([Axes(1, ("start_dim",), 0), Axes(2, ("end_dim",), -1)]),
    "transpose": Along([Axes(1, ("dim0",)), Axes(2, ("dim1",))]),
}


def rules_of(
    library: ModuleType, namespaces: Sequence[str], own: dict[str, Rule]
) -> dict[str, tuple[Callable[..., Any], Rule]]:
    """Each function that the library has, and its rule, by its full name."""

    def find(dotted: str) -> Any:
        found: Any = library
        for part in dotted.split(".")[1:]:
            found = getattr(found, part, None)
        return found

    return {
        dotted: (function, rule)
        for names, rule in (SHARED | own).items()
        for name in names.split()
        for namespace in namespaces
        if callable(function := find(dotted := f"{namespace}.{name}"))
    }
