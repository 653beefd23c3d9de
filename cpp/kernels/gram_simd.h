// One block of a Gram matrix: a sum over the numbers of x and y, then a function of that sum.
//
// Sums are taken kGramDepth numbers at a time, so their error grows slowly with the length. rbf
// takes |x - y|^2 from |x|^2 + |y|^2 - 2 x.y about the data's centre, and recomputes it directly
// where that cancels: so equal points give exactly 1, however far they lie from the origin.
#pragma once

#include <float.h>

#include "kernels/panel_simd.h"

namespace facesig::FACESIG_LEVEL {

// Gamma is applied here, where a multiply-add spares the units that the subtraction needs.
template <class T>
struct ScaledDifference {
  Vec<T> gamma;
  FACESIG_INLINE Vec<T> operator()(Vec<T> sum, Vec<T> x, Vec<T> y) const {
    return fma(abs(x - y), gamma, sum);
  }
};

struct ChiSquare {
  template <class T>
  FACESIG_INLINE Vec<T> operator()(Vec<T> sum, Vec<T> x, Vec<T> y) const {
    const Vec<T> least = Vec<T>::all(sizeof(T) == 4 ? T(FLT_MIN) : T(DBL_MIN));  // makes 0 / 0 be 0
    return fma(x - y, (x - y) / (max(x, least) + y), sum);
  }
};

template <class T, class Step>
FACESIG_INLINE T pair_sum(const T* x, const T* y, size_t numbers, Step step) {
  constexpr size_t at_once = 16 * Vec<T>::lanes;
  double total = 0;
  for (size_t start = 0; start < numbers; start += at_once) {
    Vec<T> sums = Vec<T>::all(0);
    each_vector<T>(smaller(at_once, numbers - start), [&](size_t i, auto n) {
      sums = step(sums, load(x + start + i, n), load(y + start + i, n));
    });
    total += sum(sums);
  }
  return T(total);
}

template <class T>
T squared_distance(const T* x, const T* y, size_t numbers) {
  return pair_sum(x, y, numbers, SquaredDifference{});
}

template <class T>
void pack_panel(const T* vectors, size_t stride, size_t count, size_t depth, const T* centre,
                T* panel) {
  using V = Vec<T>;
  for (size_t c = 0; c < count; c += V::lanes) {
    each_column(vectors + c * stride, stride, smaller(V::lanes, count - c), depth,
                [=](size_t j, V y) { y.store(panel + j * kPanelWidth<T> + c); });
    for (size_t j = 0; centre && j < depth; ++j) {
      T* const y = panel + j * kPanelWidth<T> + c;
      (V::load(y) - V::all(centre[j])).store(y);
    }
  }
}

// Leaves the sums in the scratch, as a (kGramBlock, kGramBlock) matrix.
template <class T, class Step>
void pair_sums(const GramJob<T>& job, Step step) {
  const size_t numbers = job.numbers, columns = job.y_count;
  for (size_t r = 0; r < job.x_count; ++r) {
    const T *const x = job.x + r * numbers, *const y = job.y;
    T* const sums = job.scratch + r * kGramBlock;
    for (size_t c = 0; c < columns; ++c) sums[c] = pair_sum(x, y + c * numbers, numbers, step);
  }
}

// The same, for a block of any shape.
template <class T, class Step>
void gram_sums(const GramJob<T>& job, Step step) {
  if (job.thin) return pair_sums(job, step);
  using V = Vec<T>;
  T* const centred = job.scratch + kGramBlock * kGramBlock;
  T* const panel = centred + kGramBlock * kGramDepth;
  for (size_t start = 0; start < job.numbers; start += kGramDepth) {
    const size_t depth = smaller(kGramDepth, job.numbers - start);
    const T* centre = job.centre ? job.centre + start : nullptr;
    for (size_t r = 0; centre && r < job.x_count; ++r) {
      each_vector<T>(depth, [&](size_t j, auto n) {
        const V x = load(job.x + r * job.numbers + start + j, n);
        store(x - load(centre + j, n), centred + r * kGramDepth + j, n);
      });
    }
    for (size_t c0 = 0; c0 < job.y_count; c0 += kPanelWidth<T>) {
      const size_t width = smaller(kPanelWidth<T>, job.y_count - c0);
      pack_panel(job.y + c0 * job.numbers + start, job.numbers, width, depth, centre, panel);
      T* const sums = job.scratch + c0;
      // Where the results will go is fetched meanwhile.
      const uintptr_t mirror = uintptr_t(job.mirror ? job.mirror : job.out) + c0 * sizeof(T);
      const uintptr_t out = uintptr_t(job.out + c0), out_stride = job.out_stride * sizeof(T);
      panel_product(panel, width, depth, centre ? centred : job.x + start, job.x_count,
                    centre ? kGramDepth : job.numbers, step, [=](size_t r, size_t c, V part) {
                      T* to = sums + r * kGramBlock + c;
                      (start ? part + V::load(to) : part).store(to);
                      prefetch(out + r * out_stride + c * sizeof(T));
                      prefetch(mirror + r * out_stride + c * sizeof(T));
                    });
    }
  }
}

// Replaces each vector of sums by finish(row, column, lanes in use, sums), and writes it out.
// False if a sum is not finite.
template <class T, class Finish>
bool gram_finish(const GramJob<T>& job, Finish finish) {
  const size_t columns = job.y_count;
  unsigned finite = kAllLanes<T>;
  for (size_t r = 0; r < job.x_count; ++r) {
    T* const sums = job.scratch + r * kGramBlock;
    T* const out = job.out + r * job.out_stride;
    each_vector<T>(columns, [&](size_t c, auto n) {
      const Vec<T> total = load(sums + c, n), value = finish(r, c, n, total);
      finite &= less(abs(total), Vec<T>::all(T(HUGE_VAL)));
      value.store(sums + c);
      store(value, out + c, n);
    });
  }
  return finite == kAllLanes<T>;
}

template <class T>
Vec<T> power(Vec<T> base, double degree) {
  using V = Vec<T>;
  if (degree >= 0 && degree <= 64 && degree == int(degree)) {
    V result = V::all(1);
    for (int bits = int(degree); bits; bits >>= 1, base = base * base) {
      if (bits & 1) result = result * base;
    }
    return result;
  }
  T lanes[V::lanes];
  base.store(lanes);
  for (T& lane : lanes) lane = T(::pow(double(lane), degree));
  return V::load(lanes);
}

template <class T>
bool gram_rbf(const GramJob<T>& job) {
  using V = Vec<T>;
  const V rate = V::all(T(-job.settings.gamma)), cancellation = V::all(job.cancellation);
  const T *const x_norms = job.x_norms, *const y_norms = job.y_norms;
  return gram_finish(job, [&](size_t r, size_t c, auto n, V product) {
    const V norms = V::all(x_norms[r]) + load(y_norms + c, n);
    V distance = fma(product, V::all(-2), norms);
    if (unsigned lost = kAllLanes<T> & ~less(norms * cancellation, distance)) {
      T lanes[V::lanes];
      distance.store(lanes);
      for (; lost && c + first_bit(lost) < job.y_count; lost &= lost - 1) {
        const T* y = job.y + (c + first_bit(lost)) * job.numbers;
        lanes[first_bit(lost)] = squared_distance(job.x + r * job.numbers, y, job.numbers);
      }
      distance = V::load(lanes);
    }
    return exp(distance * rate);
  });
}

// A strip of columns at a time, so that each row of the mirror is written from end to end.
template <class T>
void gram_mirror(const GramJob<T>& job) {
  using V = Vec<T>;
  const size_t stride = job.out_stride;
  for (size_t c = 0; c < kGramBlock; c += V::lanes) {  // a block below the diagonal has full width
    for (size_t r = 0; r < job.x_count; r += V::lanes) {
      const size_t height = smaller(V::lanes, job.x_count - r);
      T* const out = job.mirror + c * stride + r;
      each_column(job.scratch + r * kGramBlock + c, kGramBlock, height, V::lanes,
                  [=](size_t j, V values) {
                    height == V::lanes ? values.store(out + j * stride)
                                       : values.store(out + j * stride, height);
                  });
    }
  }
}

template <class T>
bool gram_block(const GramJob<T>& job) {
  using V = Vec<T>;
  const GramKernel kernel = job.settings.kernel;
  if (kernel == GramKernel::laplacian) {
    gram_sums(job, ScaledDifference<T>{V::all(T(job.settings.gamma))});
  } else if (kernel == GramKernel::chi2 || kernel == GramKernel::additive_chi2) {
    gram_sums(job, ChiSquare{});
  } else if (kernel == GramKernel::rbf && job.thin) {
    pair_sums(job, SquaredDifference{});
  } else {
    gram_sums(job, Product{});
  }

  const V zero = V::all(0), gamma = V::all(T(job.settings.gamma)),
          coef0 = V::all(T(job.settings.coef0));
  bool finite = true;
  const auto apply = [&](auto function) {
    finite = gram_finish(job, [&](size_t, size_t, auto, V sums) { return function(sums); });
  };
  const auto decay = [&](V x) { return exp(zero - x * gamma); };
  switch (kernel) {
    case GramKernel::linear:
    case GramKernel::cosine:
      apply([](V x) { return x; });
      break;
    case GramKernel::poly:
      apply([&](V x) { return power(fma(x, gamma, coef0), job.settings.degree); });
      break;
    case GramKernel::sigmoid:
      apply([&](V x) { return tanh(fma(x, gamma, coef0)); });
      break;
    case GramKernel::laplacian:
      apply([&](V x) { return exp(zero - x); });
      break;
    case GramKernel::chi2:
      apply(decay);
      break;
    case GramKernel::additive_chi2:
      apply([&](V x) { return zero - x; });
      break;
    case GramKernel::rbf:
      if (job.thin) {
        apply(decay);
      } else {
        finite = gram_rbf(job);
      }
      break;
  }
  if (job.mirror) gram_mirror(job);
  return finite;
}

}  // namespace facesig::FACESIG_LEVEL
