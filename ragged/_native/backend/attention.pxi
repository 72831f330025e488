# Calls the attention kernels, whose arrays have the shape (items, heads, width).

cimport numpy as cnp
from libc.stdint cimport int64_t


cdef tuple describe_attention(
    Attention* call, cnp.ndarray q, cnp.ndarray k, cnp.ndarray v, object options, object seeds
):
    """Fills in `call`. It points into the arrays that are returned, so keep those."""
    cdef Segments queries = <Segments?>options.queries, keys = <Segments?>options.keys
    cdef int64_t left = options.left, right = options.right
    cdef double scale = options.scale, dropout = options.dropout
    if not (q.ndim == k.ndim == v.ndim == 3 and q.shape[2] == k.shape[2]):
        raise ValueError("the shapes of the items do not fit together")
    call.heads, call.key_heads = q.shape[1], k.shape[1]
    if 0 in (call.heads, call.key_heads) or call.heads % call.key_heads or v.shape[1] != k.shape[1]:
        raise ValueError("the heads do not fit together")
    if left < 0 or right < 0 or not 0 <= dropout <= 1:
        raise ValueError("the window or the dropout is out of range")
    check_item_count(keys.count, queries.count)
    call.queries, call.keys = sequences_of(queries), sequences_of(keys)
    # Any further is no different, and this far cannot overflow.
    call.left, call.right = min(left, keys.total), min(right, queries.total)
    call.scale, call.dropout = scale, dropout
    call.seeds = NULL
    if dropout:
        seeds = as_integers(seeds.reshape(-1))
        check_item_count(len(seeds), queries.total * call.heads)
        call.seeds = integers_in(seeds)
    return (
        readable(in_native_order(q), &call.q, queries.total),
        readable(in_native_order(k), &call.k, keys.total),
        readable(in_native_order(v), &call.v, keys.total),
        seeds,
    )


def attention(cnp.ndarray q, cnp.ndarray k, cnp.ndarray v, object options, object seeds):
    cdef Attention call
    cdef Array result
    _kept = describe_attention(&call, q, k, v, options, seeds)
    cdef cnp.npy_intp[3] shape = [q.shape[0], call.heads, v.shape[2]]
    target = new_array(3, shape, q.descr)
    describe(target, &result)
    with nogil:
        kernels.attention(call, result)
    return target


def attention_gradients(
    cnp.ndarray upstream, cnp.ndarray q, cnp.ndarray k, cnp.ndarray v, object options, object seeds
):
    cdef Attention call
    cdef Array source
    cdef AttentionGradients results
    _kept = describe_attention(&call, q, k, v, options, seeds)
    upstream = readable(upstream, &source, q.shape[0])
    if source.cols != call.heads * v.shape[2]:
        raise ValueError("the result and its gradient differ in shape")
    targets = (
        new_target(&results.q, q.shape[0], q, q.descr),
        new_target(&results.k, k.shape[0], k, q.descr),
        new_target(&results.v, k.shape[0], v, q.descr),
    )
    with nogil:
        kernels.attention_gradients(call, source, results)
    return targets
