// The matrix-product loop under the attribute, Gram and VLAD kernels.
//
// A panel holds up to kPanelWidth vectors side by side: panel[j][c] is number j of vector c. One
// load then serves many vectors, and sums need no reduction across lanes.
#pragma once

#include "kernels/level.h"
#include "simd/simd.h"

namespace facesig::FACESIG_LEVEL {

template <class T>
constexpr size_t kPanelWidth = kPanelBytes / sizeof(T);

struct Product {
  template <class V>
  FACESIG_INLINE V operator()(V sum, V x, V y) const {
    return fma(x, y, sum);
  }
};

struct SquaredDifference {
  template <class V>
  FACESIG_INLINE V operator()(V sum, V x, V y) const {
    return fma(x - y, x - y, sum);
  }
};

// Calls column(j, v), where lane i of v is in[i][j], for `height` <= lanes rows. Further lanes
// repeat the last row, and j runs on to a multiple of the lanes, with zeros.
template <class T, class Column>
FACESIG_INLINE void each_column(const T* in, size_t stride, size_t height, size_t columns,
                                Column column) {
  constexpr size_t lanes = Vec<T>::lanes;
  each_vector<T>(columns, [&](size_t j, auto n) FACESIG_INLINE_LAMBDA {
    Vec<T> square[lanes];
    const T* row = in + j;
    FACESIG_UNROLL
    for (size_t i = 0; i < lanes; ++i) {
      square[i] = load(row, n);
      row += i + 1 < height ? stride : 0;
    }
    transpose(square);
    FACESIG_UNROLL
    for (size_t i = 0; i < lanes; ++i) column(j + i, square[i]);
  });
}

template <int Rows, int Vectors, class T, class Step, class Done>
FACESIG_INLINE void panel_tile(const T* panel, size_t depth, const T* rows, size_t stride,
                               Step step, Done done) {
  using V = Vec<T>;
  V sums[Rows][Vectors];
  FACESIG_UNROLL
  for (int r = 0; r < Rows; ++r) {
    FACESIG_UNROLL
    for (int v = 0; v < Vectors; ++v) sums[r][v] = V::all(0);
  }
  size_t j = 0;
  do {
    V y[Vectors];
    FACESIG_UNROLL
    for (int v = 0; v < Vectors; ++v) y[v] = V::load(panel + j * kPanelWidth<T> + v * V::lanes);
    FACESIG_UNROLL
    for (int r = 0; r < Rows; ++r) {
      const V x = V::all(rows[r * stride + j]);
      FACESIG_UNROLL
      for (int v = 0; v < Vectors; ++v) sums[r][v] = step(sums[r][v], x, y[v]);
    }
  } while (++j < depth);
  FACESIG_UNROLL
  for (int r = 0; r < Rows; ++r) {
    FACESIG_UNROLL
    for (int v = 0; v < Vectors; ++v) done(size_t(r), v * V::lanes, sums[r][v]);
  }
}

// Folds step(sum, rows[r][j], panel[j][c]) over j < depth, in order, and hands each vector of
// results to done(r, c, sums). Lanes past `width` hold rubbish.
template <class T, class Step, class Done>
void panel_product(const T* panel, size_t width, size_t depth, const T* rows, size_t count,
                   size_t stride, Step step, Done done) {
  constexpr size_t lanes = Vec<T>::lanes, wide = kTileVectors * lanes;
  each_tile<kTileRows>(count, [&](size_t r0, auto tile) {
    constexpr int height = decltype(tile)::value;
    size_t c0 = 0;
    const auto placed = [&](size_t r, size_t c, Vec<T> sums) { done(r0 + r, c0 + c, sums); };
    const T* first = rows + r0 * stride;
    for (; c0 + wide - lanes < width; c0 += wide) {
      panel_tile<height, kTileVectors>(panel + c0, depth, first, stride, step, placed);
    }
    for (; c0 < width; c0 += lanes)
      panel_tile<height, 1>(panel + c0, depth, first, stride, step, placed);
  });
}

}  // namespace facesig::FACESIG_LEVEL
