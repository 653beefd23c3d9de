// The probes' side of the screen: their codes, and their part of the bound.
#pragma once

#include <numeric>
#include <vector>

#include "kernels/score.h"
#include "search/quantise.h"

namespace facesig {

struct ProbeCodes {
  // `attributes` is null unless the attribute cosine is to be bounded from codes.
  ProbeCodes(const Probes& probes, const float* attributes)
      : planes(2 * probes.count <= kFewProbes ? 2 : 1),
        // An odd number of lines, so that a tile's probes fall in different cache sets.
        stride((divide_up(probes.layout.runs * kRunNumbers +
                              4 * (probes.layout.flag_lines + probes.layout.attribute_lines),
                          kLine) |
                1) *
               kLine),
        codes(probes.count * planes * stride, 0),
        bounds(probes.count) {
    const Layout& layout = probes.layout;
    std::vector<float> scratch(std::max(layout.length, layout.attributes));
    for (size_t p = 0; p < probes.count; ++p) {
      int8_t* const row = &codes[p * planes * stride];
      add_patches(probes, &probes.vectors[p * probes.stride], scratch.data(), row, bounds[p]);
      int8_t* const flags = row + layout.runs * kRunNumbers;
      for (size_t j = 0; j < 4 * layout.flag_lines; ++j)
        bounds[p].flag_total += flags[j] = probes.masks[p] >> j & 1;
      if (attributes) {
        add_attributes(probes, attributes + p * layout.attributes, scratch.data(),
                       flags + 4 * layout.flag_lines, bounds[p]);
      }
    }
    for (uint32_t run = 0; probes.count <= kFewProbes && run < layout.runs; ++run) {
      bool used = false;
      for (size_t row = 0; row < probes.count * planes && !used; ++row) {
        const int8_t* first = &codes[row * stride + run * kRunNumbers];
        used = std::any_of(first, first + kRunNumbers, [](int8_t code) { return code != 0; });
      }
      if (used) runs.push_back(run);
    }
  }

  // While the scan waits on memory anyway, a second plane of codes, for what the first left over,
  // all but removes the probe's half of the slack.
  const size_t planes;
  const size_t stride;
  const Buffer<int8_t> codes;
  std::vector<ScreenProbe> bounds;
  std::vector<uint32_t> runs;

 private:
  void add_patches(const Probes& probes, const float* q, float* rest, int8_t* row,
                   ScreenProbe& bound) const {
    const Layout& layout = probes.layout;
    const auto longest = [&](auto value) {
      return longest_patch(layout.patches, layout.numbers, value);
    };
    const double length = longest([=](size_t i) { return double(q[i]); });
    if (!screenable(length)) {
      bound.per_length[0] = bound.per_length[1] = float(kInfinity);
      return;
    }
    const double factor = layout.metric == Metric::l2 ? 2 : 1;
    const int8_t* const last = row + (planes - 1) * stride;
    double scale[2] = {0, 0};
    for (size_t plane = 0; plane < planes; ++plane) {
      int8_t* const out = row + plane * stride;
      for (size_t i = 0; plane && i < layout.length; ++i) rest[i] = float(q[i] - scale[0] * row[i]);
      scale[plane] = quantise(plane ? rest : q, layout.length, probes.level.probe_limit, out);
      const double error =
          longest([=](size_t i) { return q[i] - scale[0] * row[i] - scale[1] * last[i]; });
      bound.scale[plane] = float(factor * scale[plane]);
      bound.total[plane] = std::accumulate(out, out + layout.length, 0);
      bound.per_error[plane] = float(factor * (length + error) * (1 + kRounding));
      bound.per_length[plane] = float(factor * (error + (length + error) * kRounding));
    }
    bound.offset = float(-length * length * (1 - kRounding));
  }

  static void add_attributes(const Probes& probes, const float* a, float* unit, int8_t* out,
                             ScreenProbe& bound) {
    const size_t count = probes.layout.attributes;
    const Quantised fit = quantise_direction(a, count, probes.level.probe_limit, unit, out);
    const double weight = probes.attribute_weight, reach = 1.0 + fit.error;
    bound.attribute_scale = float(weight * fit.scale);
    bound.attribute_total = std::accumulate(out, out + count, 0);
    bound.per_attribute_error = float(weight * reach * (1 + kRounding));
    bound.attribute_slack = float(weight * (fit.error + reach * kRounding));
  }
};

}  // namespace facesig
