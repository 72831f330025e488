// One build of all the kernels. Everything but the table has internal linkage, so that the linker
// cannot swap one instruction set's copy of a function for another's.
#pragma once

#include "cumsum.h"
#include "gradient.h"
#include "move.h"
#include "offsets.h"
#include "reduce.h"
#include "softmax.h"
#include "sort.h"

namespace ragged {

extern const Kernels RAGGED_TARGET;
const Kernels RAGGED_TARGET = {RAGGED_TARGET_NAME,
                               softmax,
                               reduce,
                               softmax_gradient,
                               weighted_sum_gradients,
                               repeat,
                               copy_ranges,
                               take,
                               take_within,
                               compress,
                               cumsum,
                               sort,
                               rebase_offsets};

}  // namespace ragged
