// Floored division of floats, as Python and NumPy define it. floor(a / b) is not that: it makes
// 1.0 // 0.1 ten, because the quotient rounds up first.
#include "arrays.cuh"

// Either result may be left out.
template <class T>
__global__ void divide(const Array dividends, const Array divisors, const Array quotients,
                       const Array remainders, Index elements) {
  if (thread_number() >= elements) return;
  const Index row = thread_number() / dividends.cols, col = thread_number() % dividends.cols;
  const T a = load<T>(dividends.at(row, col), dividends.dtype);
  const T b = load<T>(divisors.at(row, col), divisors.dtype);

  T remainder = fmod(a, b), quotient = (a - remainder) / b;
  if (remainder != 0 && (remainder < 0) != (b < 0)) {
    remainder += b;
    quotient -= 1;
  }
  // The quotient is a whole number but for rounding.
  const T whole = floor(quotient);
  quotient = quotient - whole > T(0.5) ? whole + 1 : whole;
  if (quotient == 0) quotient = copysign(T(0), a / b);
  if (remainder == 0) remainder = copysign(T(0), b);
  if (b == 0) quotient = a / b;

  if (quotients.data) store(quotients.at(row, col), quotients.dtype, quotient);
  if (remainders.data) store(remainders.at(row, col), remainders.dtype, remainder);
}
