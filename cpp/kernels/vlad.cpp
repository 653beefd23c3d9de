#include "kernels/vlad.h"

#include <cmath>
#include <limits>

#include "kernels/batch.h"
#include "runtime/buffer.h"

namespace facesig {
namespace {

template <class T>
struct PackedCodebook {
  static constexpr size_t kWidth = kPanelBytes / sizeof(T);

  PackedCodebook(Rows<T> centres, size_t numbers)
      : mean(numbers, 0),
        panels(round_up(centres.count, kWidth) * numbers, 0),
        offsets(round_up(centres.count, kWidth), std::numeric_limits<T>::infinity()) {
    for (size_t i = 0; i < centres.count * numbers; ++i) {
      if (!std::isfinite(centres.data[i])) throw_not_finite("codebook", i / numbers);
      mean[i % numbers] += centres.data[i] / T(centres.count);
    }
    double longest = 0;
    for (size_t word = 0; word < centres.count; ++word) {
      double squares = 0;
      for (size_t j = 0; j < numbers; ++j) {
        const T centred = centres.data[word * numbers + j] - mean[j];
        panels[(word / kWidth * numbers + j) * kWidth + word % kWidth] = -2 * centred;
        squares += double(centred) * centred;
      }
      offsets[word] = T(squares);
      longest = std::max(longest, squares);
    }
    view = {centres.count,
            numbers,
            round_up(centres.count, kWidth),
            centres.data,
            mean.data(),
            panels.data(),
            offsets.data(),
            T(std::sqrt(longest))};
  }

  Buffer<T> mean, panels, offsets;
  VladCodebook<T> view;
};

}  // namespace

template <class T>
void vlad(const Context& context, size_t numbers, const std::vector<Rows<T>>& sets,
          Rows<T> codebook, double power, T* out) {
  constexpr size_t kStretch = 32 * kVladBatch;  // a long set is summed in stretches, for precision
  const RealKernels<T>& kernels = real_kernels<T>(*context.level);
  const PackedCodebook<T> book(codebook, numbers);
  const size_t words = codebook.count, length = words * numbers, stride = round_up(numbers, 16);
  double work = 0;
  for (const Rows<T>& set : sets) work += double(set.count + 16) * double(length);

  parallel(context, sets.size(), work, [&](Tasks& tasks) {
    const Buffer<T> sums(words * stride), scratch(kVladBatch * (stride + book.view.padded_words));
    for (size_t task; tasks.next(task);) {
      const Rows<T> set = sets[task];
      T* const row = out + task * length;
      std::fill_n(row, length, T(0));
      for (size_t start = 0; start < set.count && tasks.running(); start += kStretch) {
        std::fill_n(sums.data(), words * stride, T(0));
        for (size_t i = start; i < std::min(start + kStretch, set.count); i += kVladBatch) {
          if (!kernels.add_residuals(book.view, set.data + i * numbers,
                                     std::min(kVladBatch, set.count - i), sums.data(),
                                     scratch.data())) {
            throw std::invalid_argument("descriptor set " + std::to_string(task) +
                                        " has NaN or infinity");
          }
        }
        for (size_t word = 0; word < words; ++word) {
          for (size_t j = 0; j < numbers; ++j) row[word * numbers + j] += sums[word * stride + j];
        }
      }
      kernels.power_normalise(row, length, power);
    }
  });
}

template void vlad(const Context&, size_t, const std::vector<Rows<float>>&, Rows<float>, double,
                   float*);
template void vlad(const Context&, size_t, const std::vector<Rows<double>>&, Rows<double>, double,
                   double*);

}  // namespace facesig
