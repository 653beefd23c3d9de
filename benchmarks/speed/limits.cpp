// Loops that run at this machine's memory bandwidth and at its peak arithmetic.
#include <omp.h>

#include "simd/simd.h"

using namespace facesig::FACESIG_LEVEL;

float kept[16];  // results go here, so that the compiler must compute them

namespace {

constexpr int kChains = 12;  // enough to hide an instruction's latency
constexpr long kSteps = 10'000'000;

// Operations a second, on all threads, of `step` on independent accumulators.
template <class V, class Step>
double peak(double operations, Step step) {
  const double start = omp_get_wtime();
#pragma omp parallel
  {
    V sums[kChains];
    for (int i = 0; i < kChains; ++i) sums[i] = V::all(int(kept[i]) + i);
    const V factor = V::all(omp_get_thread_num() / 4096);
    for (long i = 0; i < kSteps; ++i) {
      FACESIG_UNROLL
      for (V& sum : sums) sum = step(sum, factor);
    }
    V total = factor;
    FACESIG_UNROLL
    for (V& sum : sums) total = total + sum;
    total.store(kept);
  }
  return operations * kChains * kSteps * omp_get_max_threads() / (omp_get_wtime() - start);
}

}  // namespace

extern "C" double float_rate() {
  return peak<F32>(2 * F32::lanes, [](F32 sum, F32 x) { return fma(x, x, sum); });
}

extern "C" double int8_rate() {
#ifdef FACESIG_SHORT_SUMS
  // As the screen does it: four sums of pairs, and one widening.
  return peak<Ints>(32 * F32::lanes, [](Ints sum, Ints x) {
    Shorts part{sum.v};
    FACESIG_UNROLL
    for (int i = 0; i < 4; ++i) part = Shorts::dot2({part.v}, x) + part;
    return sum + part.widened();
  });
#else
  return peak<Ints>(8 * F32::lanes, [](Ints sum, Ints x) { return dot4(sum, sum, x); });
#endif
}

extern "C" double read_rate(const float* data, size_t count) {
  const double start = omp_get_wtime();
  constexpr size_t kPart = 1 << 18;
  float total = 0;
#pragma omp parallel for schedule(dynamic) reduction(+ : total)
  for (size_t part = 0; part < count / kPart; ++part) {
    const float* const first = data + part * kPart;
    F32 sums[2] = {};  // two streams, fetched well ahead, read fastest
    for (size_t i = 0; i < kPart / 2; i += F32::lanes) {
      for (size_t s = 0; s < 2; ++s) {
        prefetch_close(uintptr_t(first + s * kPart / 2 + i) + 4096);
        sums[s] = sums[s] + F32::load(first + s * kPart / 2 + i);
      }
    }
    total += sum(sums[0] + sums[1]);
  }
  return total < 0 ? 0 : double(count * sizeof *data) / (omp_get_wtime() - start);
}
