"""Every kernel that the launch code can ask for. The emulator refuses any that is not here."""

from functools import cache

from ragged._backend.cuda import compute, move
from ragged._backend.dtypes import accumulator_dtype, float_dtype, product_dtype, sum_dtype
from tests.support.strategies import NUMBERS


def result_dtypes(operation, source):
    if operation == "weighted sum":
        products = [product_dtype(source, weights) for weights in NUMBERS]
        return [*map(sum_dtype, products), *(accumulator_dtype(float_dtype(p)) for p in products)]
    if operation == "sum":  # also of the weights of a mean
        return result_dtypes("weighted sum", source)
    if operation == "cumsum":  # or with a decay of 1
        return [sum_dtype(source), float_dtype(source)]
    return [sum_dtype(source) if operation == "prod" else float_dtype(source)]


@cache
def instantiations():
    recipes = {
        compute.template_arguments(operation, source, result)
        for operation in compute.RECIPES
        for source in NUMBERS
        for result in result_dtypes(operation, source)
    }
    kernels = ("packs", "blocks", "columns")
    computing = [
        f"{kernel}<{recipe}, {stored}>" for recipe, stored in sorted(recipes) for kernel in kernels
    ]
    merges = sorted({f"merge<{recipe}>" for recipe, _ in recipes if "Running" not in recipe})
    modes = ("repeat", "take_ranges", "put_ranges")
    moving = [f"move<{word}, {mode}>" for word in move.WORDS.values() for mode in modes]
    words = [word for size, word in move.WORDS.items() if size < 16]
    return {
        "compute.cu": (*computing, *merges),
        "move.cu": (
            *moving,
            "number",
            *(f"spread<{word}>" for word in words),
            *(f"take<{word}>" for word in move.WORDS.values()),
        ),
        "sort.cu": tuple(f"{k}<{word}>" for k in ("sort_pieces", "merge_runs") for word in words),
        "divide.cu": ("divide<float>", "divide<double>"),
    }
