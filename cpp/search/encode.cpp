#include "search/encode.h"

#include <cmath>
#include <cstring>

#include "runtime/buffer.h"

namespace facesig {

Layout::Layout(size_t patches, size_t numbers, size_t attributes, Metric metric, Form form)
    : patches(patches),
      numbers(numbers),
      attributes(attributes),
      metric(metric),
      form(form),
      length(form == Form::pooled ? numbers : patches * numbers),
      runs(divide_up(length, kRunNumbers)),
      run_lines(form == Form::full     ? kCoarseLines
                : form == Form::pooled ? kCoarseLines + kFineLines
                                       : kFineLines),
      flag_lines(patches > 1 ? divide_up(patches, 4) : 0),
      attribute_lines(divide_up(attributes, 4)),
      flags_at(size_t((attributes                ? kAttributeError
                       : form == Form::three_bit ? kFineError
                                                 : kCoarseError) +
                      1) *
               kLine),
      attributes_at(flags_at + flag_lines * kLine),
      runs_at(attributes_at + attribute_lines * kLine),
      coarse_bytes(runs_at + runs * run_lines * kLine),
      fine_bytes(form == Form::full ? runs * kFineLines * kLine : 0) {
  if (patches < 1 || patches > kMaxPatches || numbers < 1) {
    throw std::invalid_argument("a signature needs 1 to 64 patches, each of at least one number");
  }
  if (metric != Metric::cosine && (patches > 1 || attributes > 0)) {
    throw std::invalid_argument("only the cosine metric takes patches and attributes");
  }
}

// With fewer patches or numbers, a sketch would save too few bytes. The format on disk fixes these.
bool has_sketch(const Layout& layout) {
  return layout.metric == Metric::cosine &&
         (layout.patches >= 4 || (layout.patches == 1 && layout.numbers >= 96));
}

Layout sketch_layout(const Layout& layout) {
  return {layout.patches, layout.numbers, layout.attributes, layout.metric,
          layout.patches > 1 ? Form::pooled : Form::three_bit};
}

namespace {

// Codes rows one by one, each as a run of words, and interleaves them a group at a time.
class GroupEncoder {
 public:
  GroupEncoder(const Level& level, const Layout& layout, uint8_t* coarse, uint8_t* fine)
      : level_(level),
        layout_(layout),
        coarse_(coarse),
        fine_(fine),
        stride_(spread_stride(layout.runs_at / kLine + 8 * round_up(layout.runs, 2))),
        words_(kGroupRows * stride_, 0),
        scratch_(std::max(layout.numbers, layout.attributes)) {}

  void add(size_t row, const float* x, uint64_t mask, const float* attributes) {
    float* const header = &words_[row % kGroupRows * stride_];
    const auto section = [&](size_t at) { return reinterpret_cast<uint8_t*>(header + at / kLine); };
    const auto code = [&](const float* values, size_t patches, size_t numbers, int limit, int zero,
                          size_t at, size_t lines) {
      std::memset(section(at) + patches * numbers, zero, 4 * lines - patches * numbers);
      return level_.search.quantise(values, patches, numbers, limit, zero, section(at), nullptr);
    };
    const size_t lines = 8 * layout_.runs, numbers = layout_.numbers;
    Quantised fit;
    if (layout_.form == Form::three_bit) {  // the padding is still zeros
      fit = level_.search.quantise_three_bits(x, numbers, section(layout_.runs_at));
    } else if (layout_.form == Form::pooled) {
      const float spread = level_.search.pool(layout_, x, mask, &scratch_[0]);
      fit = code(&scratch_[0], 1, numbers, kCodeLimit, kFineZero, layout_.runs_at, lines);
      header[kCoarseError] = spread;
    } else {
      fit = code(x, layout_.patches, numbers, kCodeLimit, kFineZero, layout_.runs_at, lines);
      header[kCoarseError] = fit.coarse_error;
    }
    header[kScale] = fit.scale, header[kLength] = fit.length, header[kFineError] = fit.error;
    for (size_t patch = 0; patch < 4 * layout_.flag_lines; ++patch)
      section(layout_.flags_at)[patch] = mask >> patch & 1;
    if (!layout_.attributes) return;
    level_.normalise(attributes, layout_.attributes, &scratch_[0]);
    const Quantised unit = code(&scratch_[0], 1, layout_.attributes, kAttributeLimit,
                                kAttributeZero, layout_.attributes_at, layout_.attribute_lines);
    header[kAttributeScale] = unit.scale, header[kAttributeError] = unit.error;
  }

  // Rows [first, end), of one group, have been added. No other row's bytes are written.
  void write(size_t first, size_t end) {
    uint8_t* const coarse = coarse_ + first / kGroupRows * layout_.coarse_bytes;
    uint8_t* const fine = fine_ + first / kGroupRows * layout_.fine_bytes;
    if (end - first == kGroupRows)
      return level_.search.interleave(layout_, words_.data(), stride_, coarse, fine);
    const Buffer<uint8_t> group(layout_.coarse_bytes + layout_.fine_bytes);
    uint8_t* const group_fine = group.data() + layout_.coarse_bytes;
    level_.search.interleave(layout_, words_.data(), stride_, group.data(), group_fine);
    for (size_t row = first; row < end; ++row) {
      const size_t lane = row % kGroupRows * 4;
      copy_lane(group.data() + lane, layout_.coarse_bytes, coarse + lane);
      copy_lane(group_fine + lane, layout_.fine_bytes, fine + lane);
    }
  }

 private:
  const Level& level_;
  const Layout& layout_;
  uint8_t *const coarse_, *const fine_;
  const size_t stride_;
  const Buffer<float> words_, scratch_;
};

// Calls add(encoder, row) for rows [at, at + count). No two threads write to one group.
template <class Add>
void encode_groups(const Context& context, const Layout& layout, uint8_t* coarse, uint8_t* fine,
                   size_t at, size_t count, Add add) {
  const size_t length = layout.patches * layout.numbers + 64;
  const size_t step = round_up(divide_up(size_t{1} << 16, length), kGroupRows);
  const size_t start = at / kGroupRows * kGroupRows, end = at + count;
  parallel(context, divide_up(end - start, step), 48 * double(count * length), [&](Tasks& tasks) {
    GroupEncoder encoder(*context.level, layout, coarse, fine);
    for (size_t task, thread = tasks.join(); tasks.next_of(thread, task);) {
      const size_t stop = std::min(start + (task + 1) * step, end);
      for (size_t group = start + task * step; group < stop; group += kGroupRows) {
        const size_t first = std::max(group, at), last = std::min(group + kGroupRows, stop);
        for (size_t row = first; row < last; ++row) add(encoder, row);
        encoder.write(first, last);
      }
    }
  });
}

}  // namespace

void encode(const Context& context, const Layout& layout, const Batch& batch,
            WritableSegment segment, size_t at) {
  const auto add = [&](GroupEncoder& encoder, size_t row) {
    float* const vector = segment.vectors + row * layout.length;
    float* const attributes = segment.attributes + row * layout.attributes;
    prepare_rows(*context.level, layout, batch, row - at, 1, vector, segment.masks + row);
    for (size_t j = 0; j < layout.attributes; ++j) {
      attributes[j] = batch.attributes[(row - at) * layout.attributes + j];
      if (!std::isfinite(attributes[j]))
        throw_not_finite(batch.name, row - at, " in its attributes");
    }
    encoder.add(row, vector, segment.masks[row], attributes);
  };
  encode_groups(context, layout, segment.coarse, segment.fine, at, batch.count, add);
}

void encode_sketch(const Context& context, const Layout& layout, Segment segment, uint8_t* sketch,
                   size_t at, size_t count) {
  const auto add = [&](GroupEncoder& encoder, size_t row) {
    encoder.add(row, segment.vectors + row * layout.length, segment.masks[row],
                segment.attributes + row * layout.attributes);
  };
  encode_groups(context, sketch_layout(layout), sketch, sketch, at, count, add);
}

void encode_row(const Level& level, const Layout& layout, Row row, uint8_t* coarse, uint8_t* fine,
                size_t at) {
  GroupEncoder encoder(level, layout, coarse, fine);
  encoder.add(at, row.vector, *row.mask, row.attributes);
  encoder.write(at, at + 1);
}

}  // namespace facesig
