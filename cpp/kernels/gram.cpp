#include "kernels/gram.h"

#include <atomic>
#include <cmath>
#include <vector>

#include "kernels/batch.h"
#include "runtime/buffer.h"

namespace facesig {
namespace {

template <class T>
void check(Rows<T> rows, size_t numbers, bool counts, const char* name) {
  for (size_t row = 0; row < rows.count; ++row) {
    const T* const x = rows.data + row * numbers;
    T zero = 0, lowest = 0;
#pragma omp simd reduction(+ : zero) reduction(min : lowest)
    for (size_t j = 0; j < numbers; ++j) zero += x[j] * 0, lowest = x[j] < lowest ? x[j] : lowest;
    if (zero != 0) throw_not_finite(name, row);
    if (counts && lowest < 0) {
      throw std::invalid_argument("row " + std::to_string(row) + " of " + name +
                                  " has negative values, which chi2 can't take");
    }
  }
}

// One side's rows, with what its kernel needs of them.
template <class T>
struct Side {
  Side(const Context& context, GramKernel kernel, size_t numbers, Rows<T> given, const T* centre)
      : rows(given),
        norms(centre ? given.count : 0),
        unit(kernel == GramKernel::cosine ? given.count * numbers : 0) {
    if (!centre && kernel != GramKernel::cosine) return;
    const auto squared_distance = real_kernels<T>(*context.level).squared_distance;
    parallel(context, divide_up(given.count, kGramBlock), 16 * double(given.count * numbers),
             [&](Tasks& tasks) {
               for (size_t task; tasks.next(task);) {
                 for (size_t i = task * kGramBlock;
                      i < std::min((task + 1) * kGramBlock, given.count); ++i) {
                   const T* x = given.data + i * numbers;
                   if (centre) norms[i] = squared_distance(x, centre, numbers);
                   if (!centre) normalise(x, numbers, &unit[i * numbers]);
                 }
               }
             });
    if (!centre) rows.data = unit.data();
  }

  static void normalise(const T* x, size_t numbers, T* out) {
    double peak = 1e-300, squares = 0;
#pragma omp simd reduction(max : peak)
    for (size_t j = 0; j < numbers; ++j) peak = std::abs(x[j]) > peak ? std::abs(x[j]) : peak;
    const double shrink = 1 / peak;  // so that no square overflows
#pragma omp simd reduction(+ : squares)
    for (size_t j = 0; j < numbers; ++j) squares += (x[j] * shrink) * (x[j] * shrink);
    const double scale = squares > 0 ? 1 / std::sqrt(squares) : 0;
    for (size_t j = 0; j < numbers; ++j) out[j] = T(x[j] * shrink * scale);
  }

  double largest_norm() const {
    return norms.empty() ? 0 : *std::max_element(norms.begin(), norms.end());
  }

  Rows<T> rows;
  std::vector<T> norms;
  Buffer<T> unit;
};

// Any point among the data will do, so a sample is enough.
template <class T>
std::vector<T> centre_of(Rows<T> rows, size_t numbers) {
  const size_t step = divide_up(rows.count, 256);
  const T share = T(1) / T(divide_up(rows.count, step));
  std::vector<T> centre(numbers);
  for (size_t i = 0; i < rows.count; i += step) {
    for (size_t j = 0; j < numbers; ++j) centre[j] += rows.data[i * numbers + j] * share;
  }
  return centre;
}

}  // namespace

template <class T>
void gram(const Context& context, GramSettings settings, size_t numbers, Rows<T> x, Rows<T> y,
          T* out) {
  if (x.count == 0 || y.count == 0) return;
  const bool symmetric = x.data == y.data && x.count == y.count;
  const bool counts =
      settings.kernel == GramKernel::chi2 || settings.kernel == GramKernel::additive_chi2;
  const auto check_both = [&] { check(x, numbers, counts, "X"), check(y, numbers, counts, "Y"); };
  if (counts) check_both();
  const bool thin = std::min(x.count, y.count) <= 3;
  const std::vector<T> mean =
      settings.kernel == GramKernel::rbf && !thin ? centre_of(y, numbers) : std::vector<T>();
  const T* centre = mean.empty() ? nullptr : mean.data();
  const Side<T> left(context, settings.kernel, numbers, x, centre);
  const Side<T> other(context, settings.kernel, numbers, {y.data, symmetric ? 0 : y.count}, centre);
  const Side<T>& right = symmetric ? left : other;
  // A distance errs by a few ulps of the norms, and gamma magnifies that. Where it is harmless,
  // only near-duplicates are recomputed.
  const T cancellation =
      settings.gamma * (left.largest_norm() + right.largest_norm()) > 8 ? T(0.25) : T(0x1p-10);

  const size_t across = divide_up(y.count, kGramBlock), down = divide_up(x.count, kGramBlock);
  const size_t height = symmetric ? kGramBlock : divide_up(x.count, down);  // even, for the threads
  const double work = double(x.count + 8) * double(y.count + 8) * double(numbers + 32);
  std::atomic<bool> finite{true};
  parallel(context, across * down, work, [&](Tasks& tasks) {
    const Buffer<T> scratch(kGramScratch);
    for (size_t task, thread = tasks.join(); tasks.next_of(thread, task);) {
      const size_t i = task / across * height, j = task % across * kGramBlock;
      if (symmetric && j > i) continue;
      const GramJob<T> job{settings,
                           numbers,
                           left.rows.data + i * numbers,
                           right.rows.data + j * numbers,
                           std::min(height, x.count - i),
                           std::min(kGramBlock, y.count - j),
                           thin,
                           centre,
                           centre ? &left.norms[i] : nullptr,
                           centre ? &right.norms[j] : nullptr,
                           cancellation,
                           out + i * y.count + j,
                           symmetric && j < i ? out + j * y.count + i : nullptr,
                           y.count,
                           scratch.data()};
      if (!real_kernels<T>(*context.level).gram_block(job)) finite = false;
    }
  });
  if (!finite) check_both();  // a bad number spoils its sums, so clean rows are read only once
}

template void gram(const Context&, GramSettings, size_t, Rows<float>, Rows<float>, float*);
template void gram(const Context&, GramSettings, size_t, Rows<double>, Rows<double>, double*);

}  // namespace facesig
