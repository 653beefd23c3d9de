#include "kernels/score.h"

namespace facesig {

Probes::Probes(const Level& level, const Layout& layout, const Batch& batch,
               const Matching& matching, size_t first, size_t count)
    : level(level),
      layout(layout),
      count(count),
      attribute_weight(matching.attribute_weight),
      stride(spread_stride(layout.length)),
      vectors(count * stride),
      masks(count) {
  prepare_rows(level, layout, batch, first, count, vectors.data(), masks.data());
  if (attribute_weight > 0)
    attributes.emplace(level, layout.attributes, batch.attributes, matching.weights, first, count);
}

void Probes::score(size_t first, size_t n, PatchRows rows, const float* row_attributes, float* out,
                   size_t out_stride) const {
  level.patch_scores(layout, {&vectors[first * stride], &masks[first], n, stride}, rows, out,
                     out_stride);
  if (!attributes) return;
  constexpr size_t kAtOnce = 48;
  float cosines[kAtOnce * kBlockRows];
  const float weight = attribute_weight;
  for (size_t p0 = 0; p0 < n; p0 += kAtOnce) {
    const size_t some = std::min(kAtOnce, n - p0);
    attributes->cosines(first + p0, some, row_attributes, rows.count, cosines, kBlockRows);
    for (size_t p = 0; p < some; ++p) {
      for (size_t r = 0; r < rows.count; ++r)
        out[(p0 + p) * out_stride + r] += weight * cosines[p * kBlockRows + r];
    }
  }
}

void Probes::score(const uint32_t* probes, const Row* rows, size_t n, float* out) const {
  if (n == 0) return;
  PatchPair pairs[kMostPairs];
  const float* row_attributes[kMostPairs];
  for (size_t i = 0; i < n; ++i) {
    pairs[i] = {&vectors[probes[i] * stride], rows[i].vector, masks[probes[i]] & *rows[i].mask};
    row_attributes[i] = rows[i].attributes;
    if (attributes) level.fetch(rows[i].attributes, sizeof(float) * layout.attributes);
  }
  level.pair_scores(layout, pairs, n, out);
  if (!attributes) return;
  float cosines[kMostPairs];
  attributes->paired(probes, row_attributes, n, cosines);
  for (size_t i = 0; i < n; ++i) out[i] += attribute_weight * cosines[i];
}

namespace {

const float* attributes_of(const Layout& layout, const Batch& batch, size_t row) {
  return batch.attributes ? batch.attributes + row * layout.attributes : nullptr;
}

}  // namespace

void normalise_rows(const Context& context, size_t numbers, float* rows, size_t count) {
  const size_t step = divide_up(size_t{1} << 16, numbers);
  parallel(context, divide_up(count, step), 16 * double(count * numbers), [&](Tasks& tasks) {
    for (size_t task, thread = tasks.join(); tasks.next_of(thread, task);) {
      context.level->normalise_in_place(rows + task * step * numbers,
                                        std::min(step, count - task * step), numbers);
    }
  });
}

void score_matrix(const Context& context, const Layout& layout, const Batch& probes,
                  const Batch& rows, const Matching& matching, float* out) {
  // Rows are normalised a block at a time, into the cache, and never as a whole.
  const size_t block = std::clamp<size_t>((size_t{1} << 20) / layout.length, 4, kBlockRows);
  const size_t batch = std::clamp<size_t>((size_t{1} << 22) / layout.length, 6, 384);
  const size_t across = divide_up(rows.count, block);
  const double work = double(probes.count + 8) * double(rows.count) * double(layout.length + 64);
  parallel(context, across * divide_up(probes.count, batch), work, [&](Tasks& tasks) {
    const Buffer<float> vectors(std::min(block, rows.count) * spread_stride(layout.length));
    uint64_t masks[kBlockRows];
    std::optional<Probes> ready;
    for (size_t task, p0 = 0; tasks.next(task);) {
      if (!ready || p0 != task / across * batch) {
        p0 = task / across * batch;
        ready.emplace(*context.level, layout, probes, matching, p0,
                      std::min(batch, probes.count - p0));
      }
      const size_t r0 = task % across * block;
      const PatchRows unit = prepare_rows(*context.level, layout, rows, r0,
                                          std::min(block, rows.count - r0), vectors.data(), masks);
      ready->score(0, ready->count, unit, attributes_of(layout, rows, r0),
                   out + p0 * rows.count + r0, rows.count);
    }
  });
}

void score_pairs(const Context& context, const Layout& layout, const Batch& probes,
                 const Batch& rows, const Matching& matching, float* out) {
  const size_t batch = std::clamp<size_t>((size_t{1} << 16) / layout.length, 1, 256);
  const double work = 32 * double(rows.count) * double(layout.length + 64);
  parallel(context, divide_up(rows.count, batch), work, [&](Tasks& tasks) {
    const Buffer<float> vector(layout.length);
    uint64_t mask;
    for (size_t task; tasks.next(task);) {
      const size_t first = task * batch;
      const Probes ready(*context.level, layout, probes, matching, first,
                         std::min(batch, rows.count - first));
      for (size_t i = 0; i < ready.count; ++i) {
        const PatchRows unit =
            prepare_rows(*context.level, layout, rows, first + i, 1, vector.data(), &mask);
        ready.score(i, 1, unit, attributes_of(layout, rows, first + i), out + first + i, 1);
      }
    }
  });
}

}  // namespace facesig
