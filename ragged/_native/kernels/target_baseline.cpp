// The kernels for SSE2 or NEON, or in plain C++ if the compiler has no vector extensions.
#define RAGGED_TARGET baseline_kernels
#define RAGGED_TARGET_NAME "baseline"
#ifdef __GNUC__
#define RAGGED_VECTOR_BYTES 16
#else
#define RAGGED_VECTOR_BYTES 0
#endif
#include "kernels/target.h"
