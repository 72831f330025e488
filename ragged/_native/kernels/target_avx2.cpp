// The kernels for AVX2 with FMA.
#define RAGGED_TARGET avx2_kernels
#define RAGGED_TARGET_NAME "avx2"
#define RAGGED_VECTOR_BYTES 32
#include "kernels/target.h"
