// VLAD: for each word c, the sum of x - c over the descriptors x that are nearest to c.
//
// Words are ranked by |c|^2 - 2 x.c about the codebook's mean. Those within that sum's rounding
// error of the best are compared again by their float64 distances, so a descriptor gets the word
// that float64 would give it; a tie goes to the first.
#pragma once

#include "kernels/gram_simd.h"

namespace facesig::FACESIG_LEVEL {

template <class T>
size_t nearest_in_float64(const VladCodebook<T>& book, const T* x, const T* ranks, T bar) {
  size_t nearest = 0;
  double least = HUGE_VAL;
  for (size_t word = 0; word < book.words; ++word) {
    if (ranks[word] > bar) continue;
    double distance = 0;
    for (size_t j = 0; j < book.numbers; ++j) {
      const double difference = double(x[j]) - book.centres[word * book.numbers + j];
      distance += difference * difference;
    }
    if (distance < least) least = distance, nearest = word;
  }
  return nearest;
}

template <class T>
FACESIG_INLINE size_t nearest_word(const VladCodebook<T>& book, const T* x, const T* ranks,
                                   T error) {
  using V = Vec<T>;
  constexpr size_t width = kPanelWidth<T>;
  V best = V::load(ranks);
  for (size_t w0 = 0; w0 < book.padded_words; w0 += width) {
    FACESIG_UNROLL
    for (size_t w = 0; w < width; w += V::lanes) best = min(best, V::load(ranks + w0 + w));
  }
  const T bar = least(best) + error;
  size_t nearest = 0;
  int close = 0;
  for (size_t w0 = 0; w0 < book.padded_words; w0 += width) {
    uint64_t bits = 0;
    FACESIG_UNROLL
    for (size_t w = 0; w < width; w += V::lanes)
      bits |= uint64_t{less(V::load(ranks + w0 + w), V::all(bar))} << w;
    close += count_bits(bits);
    nearest = bits ? w0 + first_bit(bits) : nearest;
  }
  return close == 1 && error < T(HUGE_VAL) ? nearest : nearest_in_float64(book, x, ranks, bar);
}

// Adds at most kVladBatch descriptors to `sums`, which is (words, numbers rounded up to 16) and
// needs a scratch of kVladBatch * (that length + padded_words). False on NaN or infinity.
template <class T>
bool add_residuals(const VladCodebook<T>& book, const T* descriptors, size_t count, T* sums,
                   T* scratch) {
  using V = Vec<T>;
  const size_t numbers = book.numbers, stride = (numbers + 15) / 16 * 16, words = book.padded_words;
  T *const centred = scratch, *const ranks = scratch + kVladBatch * stride;
  const T *const mean = book.mean, *const centres = book.centres;
  V widest = V::all(0), poison = V::all(0);
  for (size_t i = 0; i < count; ++i) {
    V squares = V::all(0), zeros = V::all(0);
    each_vector<T>(numbers, [&](size_t j, auto n) {
      const V raw = load(descriptors + i * numbers + j, n), x = raw - load(mean + j, n);
      x.store(centred + i * stride + j);
      squares = fma(x, x, squares);
      zeros = fma(raw, V::all(0), zeros);
    });
    widest = max(widest, squares);
    poison = poison + zeros;
  }
  if (sum(poison) != 0) return false;
  // Twice the worst error of one rank. Its lanes may come from several descriptors: a safe excess.
  const T reach = T(::sqrt(double(sum(widest)))) + book.radius;
  const T error =
      T(numbers + 8) * T(sizeof(T) == 4 ? FLT_EPSILON : DBL_EPSILON) * (reach * reach) + T(FLT_MIN);

  const uintptr_t next = uintptr_t(descriptors + count * numbers);
  for (size_t w0 = 0; w0 < words; w0 += kPanelWidth<T>) {
    const T* const offsets = book.offsets + w0;
    panel_product(book.panels + w0 * numbers, kPanelWidth<T>, numbers, centred, count, stride,
                  Product{}, [=](size_t i, size_t w, V product) {
                    (product + V::load(offsets + w)).store(ranks + i * words + w0 + w);
                    prefetch(next + (i * numbers + w0 + w) * sizeof(T));
                  });
  }
  size_t nearest[kVladBatch];
  for (size_t i = 0; i < count; ++i)
    nearest[i] = nearest_word(book, descriptors + i * numbers, ranks + i * words, error);
  for (size_t i = 0; i < count; ++i) {
    const T *const x = descriptors + i * numbers, *const centre = centres + nearest[i] * numbers;
    T* const to = sums + nearest[i] * stride;
    each_vector<T>(numbers, [&](size_t j, auto n) {
      (V::load(to + j) + (load(x + j, n) - load(centre + j, n))).store(to + j);
    });
  }
  return true;
}

// v = sign(v) |v|^power, scaled to unit length. Zeros stay zeros.
template <class T>
void power_normalise(T* values, size_t count, double exponent) {
  using V = Vec<T>;
  V peaks = V::all(0);
  each_vector<T>(count, [&](size_t i, auto n) { peaks = max(peaks, abs(load(values + i, n))); });
  const double peak = -least(V::all(0) - peaks);
  if (peak == 0) return;
  // Brought near 1 first, so that no power or square overflows.
  const V shrink = V::all(T(smaller(1 / peak, sizeof(T) == 4 ? 1e38 : 1e308)));
  double squares = 0;
  for (size_t start = 0; start < count; start += 256) {
    V part = V::all(0);
    each_vector<T>(smaller<size_t>(256, count - start), [&](size_t i, auto n) {
      const V x = load(values + start + i, n), size = abs(x) * shrink;
      const V raised = exponent == 0.5 ? sqrt(size) : power(size, exponent);
      store(with_sign(raised, x), values + start + i, n);
      part = fma(raised, raised, part);
    });
    squares += sum(part);
  }
  const V scale = V::all(T(1 / ::sqrt(squares)));
  each_vector<T>(count,
                 [&](size_t i, auto n) { store(load(values + i, n) * scale, values + i, n); });
}

}  // namespace facesig::FACESIG_LEVEL
