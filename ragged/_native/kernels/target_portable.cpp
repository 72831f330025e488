// The kernels in plain C++, one value at a time.
#define RAGGED_TARGET portable_kernels
#define RAGGED_TARGET_NAME "portable"
#define RAGGED_VECTOR_BYTES 0
#include "kernels/target.h"
