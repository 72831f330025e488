// The kernels for AVX-512.
#define RAGGED_TARGET avx512_kernels
#define RAGGED_TARGET_NAME "avx512"
#define RAGGED_VECTOR_BYTES 64
#include "kernels/target.h"
