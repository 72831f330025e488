// One build of all the kernels. Everything but the table has internal linkage, so that the linker
// cannot swap one instruction set's copy of a function for another's.
#pragma once

#include "kernels/attention.h"
#include "kernels/gradient.h"
#include "kernels/move.h"
#include "kernels/offsets.h"
#include "kernels/reduce.h"
#include "kernels/scan.h"
#include "kernels/search.h"
#include "kernels/softmax.h"
#include "kernels/sort.h"

namespace ragged {

extern const Kernels RAGGED_TARGET;
const Kernels RAGGED_TARGET = {RAGGED_TARGET_NAME,
                               softmax,
                               reduce,
                               softmax_gradient,
                               weighted_sum_gradients,
                               attention,
                               attention_gradients,
                               repeat,
                               copy_ranges,
                               count_ranges,
                               shift,
                               take,
                               take_within,
                               compress,
                               scan,
                               sort,
                               search,
                               rebase_offsets};

}  // namespace ragged
