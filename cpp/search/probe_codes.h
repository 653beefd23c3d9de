// The probes' side of the screen: their codes, and their part of the bound.
#pragma once

#include <cstdlib>
#include <cstring>
#include <vector>

#include "kernels/score.h"

namespace facesig {

struct ProbeCodes {
  // `attributes` is null unless the attribute cosine is to be bounded from codes.
  ProbeCodes(const Probes& probes, const Layout& layout, const float* attributes, size_t rows)
      : layout(layout),
        planes(layout.form == Form::full && 2 * probes.count <= kFewProbes &&
                       rows * layout.length > 1 << 23
                   ? 2
                   : 1),
        shorts(probes.level.search.short_sums && probes.count > kFewProbes),
        starts_at(layout.runs * kRunNumbers + 4 * (layout.flag_lines + layout.attribute_lines)),
        // An odd number of lines, so that a tile's probes fall in different cache sets.
        stride(
            (divide_up(starts_at + shorts * layout.runs * kRunNumbers / kShortLines, kLine) | 1) *
            kLine),
        codes(probes.count * planes * stride, 0),
        bounds(probes.count) {
    const Buffer<float> scratch(2 * layout.length + layout.attributes);
    const SearchKernels& kernels = probes.level.search;
    for (size_t p = 0; p < probes.count; ++p) {
      int8_t* const row = &codes[p * planes * stride];
      const float* q = &probes.vectors[p * probes.stride];
      if (layout.form == Form::pooled) {
        bounds[p].spread = kernels.pool(layout, q, probes.masks[p], &scratch[layout.length]);
        q = &scratch[layout.length];
      }
      add_patches(kernels, q, scratch.data(), row, bounds[p]);
      int8_t* const flags = row + layout.runs * kRunNumbers;
      for (size_t j = 0; j < 4 * layout.flag_lines; ++j)
        bounds[p].flag_total += flags[j] = probes.masks[p] >> j & 1;
      if (attributes) {
        add_attributes(probes, attributes + p * layout.attributes, scratch.data(),
                       flags + 4 * layout.flag_lines, bounds[p]);
      }
    }
    if (probes.count > kFewProbes) return;
    runs.reserve(layout.runs);
    for (uint32_t run = 0; run < layout.runs; ++run) {
      constexpr int8_t zeros[kRunNumbers] = {};
      bool used = false;
      for (size_t row = 0; row < probes.count * planes && !used; ++row)
        used = std::memcmp(&codes[row * stride + run * kRunNumbers], zeros, kRunNumbers) != 0;
      if (used) runs.push_back(run);
    }
  }

  const Layout layout;
  // A plane is one set of codes. One or two probes get a second, of what the first rounded away.
  // That nearly removes their share of the slack, and is free while the scan waits on memory.
  const size_t planes;
  const bool shorts;  // whether products are summed in 16 bits: see kShortLines
  const size_t starts_at, stride;
  const Buffer<int8_t> codes;
  std::vector<ScreenProbe> bounds;
  std::vector<uint32_t> runs;

 private:
  void add_patches(const SearchKernels& kernels, const float* q, float* rest, int8_t* row,
                   ScreenProbe& bound) const {
    const auto code = [&](const float* x, int limit, int8_t* out, float* left_over) {
      return kernels.quantise(x, layout.form == Form::pooled ? 1 : layout.patches, layout.numbers,
                              limit, 0, out, left_over);
    };
    Quantised fit[2] = {code(q, kernels.probe_limit, row, planes == 2 ? rest : nullptr)};
    for (int limit = kernels.probe_limit, size; shorts && (size = start_sums(row)) > kShortLimit;) {
      limit = limit * kShortLimit / size;
      fit[0] = code(q, limit, row, nullptr);
    }
    if (planes == 2) {
      fit[1] = code(rest, kernels.probe_limit, row + stride, nullptr);
      // What is too small to code stays as an error, and so does what could not be coded at all.
      if (fit[1].scale == 0) fit[1].error = fit[0].error;
    }
    const double factor = layout.metric == Metric::l2 ? 2 : 1, length = fit[0].length;
    for (size_t plane = 0; plane < planes; ++plane) {
      const double error = fit[plane].error;
      bound.scale[plane] = float(factor * fit[plane].scale);
      bound.total[plane] = fit[plane].total;
      bound.per_error[plane] = float(factor * (length + error) * (1 + kRounding));
      bound.per_length[plane] = float(factor * (error + (length + error) * kRounding));
    }
    bound.offset = float(-length * length * (1 - kRounding));
  }

  // Writes what cancels the rows' zero in each 16-bit sum. Returns the most that the sizes of the
  // codes in one sum add up to.
  int start_sums(int8_t* row) const {
    int most = 0;
    for (size_t step = 0; step < layout.runs * 8 / kShortLines; ++step) {
      for (size_t half = 0; half < 2; ++half) {
        int total = 0, size = 0;
        for (size_t line = step * kShortLines; line < (step + 1) * kShortLines; ++line) {
          const int8_t* const pair = row + 4 * line + 2 * half;
          total += pair[0] + pair[1], size += std::abs(pair[0]) + std::abs(pair[1]);
        }
        const auto start = uint16_t(-kFineZero * total);
        std::memcpy(row + starts_at + 4 * step + 2 * half, &start, sizeof start);
        most = std::max(most, size);
      }
    }
    return most;
  }

  void add_attributes(const Probes& probes, const float* a, float* unit, int8_t* out,
                      ScreenProbe& bound) const {
    const SearchKernels& kernels = probes.level.search;
    probes.level.normalise(a, layout.attributes, unit);
    const Quantised fit =
        kernels.quantise(unit, 1, layout.attributes, kernels.probe_limit, 0, out, nullptr);
    const double weight = probes.attribute_weight, reach = 1.0 + fit.error;
    bound.attribute_scale = float(weight * fit.scale);
    bound.attribute_total = fit.total;
    bound.per_attribute_error = float(weight * reach * (1 + kRounding));
    bound.attribute_slack = float(weight * (fit.error + reach * kRounding));
  }
};

}  // namespace facesig
