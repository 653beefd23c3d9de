#include "search/encode.h"

#include <cstring>
#include <utility>
#include <vector>

#include "runtime/buffer.h"
#include "search/quantise.h"

namespace facesig {

Layout::Layout(size_t patches, size_t numbers, size_t attributes, Metric metric)
    : patches(patches),
      numbers(numbers),
      attributes(attributes),
      metric(metric),
      length(patches * numbers),
      runs(divide_up(length, kRunNumbers)),
      flag_lines(patches > 1 ? divide_up(patches, 4) : 0),
      attribute_lines(divide_up(attributes, 4)),
      flags_at(size_t((attributes ? kAttributeError : kCoarseError) + 1) * kLine),
      attributes_at(flags_at + flag_lines * kLine),
      runs_at(attributes_at + attribute_lines * kLine),
      coarse_bytes(runs_at + runs * kCoarseLines * kLine),
      fine_bytes(runs * kFineLines * kLine) {
  if (patches < 1 || patches > kMaxPatches || numbers < 1) {
    throw std::invalid_argument("a signature needs 1 to 64 patches, each of at least one number");
  }
  if (metric != Metric::cosine && (patches > 1 || attributes > 0)) {
    throw std::invalid_argument("only the cosine metric takes patches and attributes");
  }
}

namespace {

template <size_t... I>
void split_pieces(const uint32_t (&codes)[8], uint32_t (&lines)[8], std::index_sequence<I...>) {
  const auto move = [&](Piece piece) {
    const uint32_t mask = ((1u << piece.width) - 1) * 0x01010101u;
    lines[piece.line] |= (codes[piece.code] >> piece.code_bit & mask) << piece.line_bit;
  };
  (move(kPieces[I]), ...);
}

class RowEncoder {
 public:
  RowEncoder(const Layout& layout, WritableSegment segment)
      : layout_(layout),
        segment_(segment),
        codes_(std::max(layout.runs * kRunNumbers, layout.attributes)),
        unit_(layout.attributes) {}

  // The row's vector, mask and attributes are already in place.
  void write(size_t row) {
    coarse_ = segment_.coarse + row / kGroupRows * layout_.coarse_bytes + row % kGroupRows * 4;
    fine_ = segment_.fine + row / kGroupRows * layout_.fine_bytes + row % kGroupRows * 4;
    write_patches(segment_.vectors + row * layout_.length);
    for (size_t patch = 0; patch < 4 * layout_.flag_lines; ++patch) {
      byte(layout_.flags_at, patch) = segment_.masks[row] >> patch & 1;
    }
    if (layout_.attributes) write_attributes(segment_.attributes + row * layout_.attributes);
  }

 private:
  uint8_t& byte(size_t section, size_t i) { return coarse_[section + i / 4 * kLine + i % 4]; }

  void set(Header line, double value) {
    const float rounded = float(value);
    std::memcpy(coarse_ + line * kLine, &rounded, sizeof rounded);
  }

  void write_patches(const float* x) {
    const auto longest = [&](auto value) {
      return longest_patch(layout_.patches, layout_.numbers, value);
    };
    int8_t* const codes = codes_.data();
    std::fill(codes_.begin(), codes_.end(), int8_t{0});
    const double length = longest([=](size_t i) { return double(x[i]); });
    const bool usable = screenable(length);
    const double scale = usable ? quantise(x, layout_.length, kCodeLimit, codes) : 0;
    set(kScale, scale);
    set(kLength, usable ? length : 0);
    set(kFineError,
        usable ? longest([=](size_t i) { return x[i] - scale * codes[i]; }) : kInfinity);
    const auto coarse = [=](size_t i) { return ((codes[i] + kFineZero) & 0xf8) - kCoarseZero; };
    set(kCoarseError,
        usable ? longest([=](size_t i) { return x[i] - scale * coarse(i); }) : kInfinity);

    for (size_t run = 0; run < layout_.runs; ++run) {
      uint8_t bytes[kRunNumbers];
      for (size_t i = 0; i < kRunNumbers; ++i)
        bytes[i] = uint8_t(codes[run * kRunNumbers + i] + kFineZero);
      uint32_t words[8], lines[8] = {};
      std::memcpy(words, bytes, sizeof words);
      split_pieces(words, lines, std::make_index_sequence<kAllPieces>());
      for (size_t l = 0; l < kCoarseLines; ++l) {
        std::memcpy(coarse_ + layout_.runs_at + (run * kCoarseLines + l) * kLine, &lines[l], 4);
      }
      for (size_t l = 0; l < kFineLines; ++l) {
        std::memcpy(fine_ + (run * kFineLines + l) * kLine, &lines[kCoarseLines + l], 4);
      }
    }
  }

  void write_attributes(const float* x) {
    const Quantised fit =
        quantise_direction(x, layout_.attributes, kAttributeLimit, unit_.data(), codes_.data());
    set(kAttributeScale, fit.scale);
    set(kAttributeError, fit.error);
    for (size_t i = 0; i < 4 * layout_.attribute_lines; ++i) {
      byte(layout_.attributes_at, i) =
          uint8_t((i < layout_.attributes ? codes_[i] : 0) + kAttributeZero);
    }
  }

  const Layout& layout_;
  const WritableSegment segment_;
  std::vector<int8_t> codes_;
  std::vector<float> unit_;
  uint8_t *coarse_ = nullptr, *fine_ = nullptr;
};

}  // namespace

void encode(const Context& context, const Layout& layout, const Batch& batch,
            WritableSegment segment, size_t at) {
  // Tasks are whole blocks, so that no two threads write to one line.
  const size_t first_block = at / kBlockRows,
               blocks = divide_up(at + batch.count, kBlockRows) - first_block;
  parallel(context, blocks, 64 * double(batch.count) * double(layout.length), [&](Tasks& tasks) {
    RowEncoder encoder(layout, segment);
    for (size_t task; tasks.next(task);) {
      const size_t start = (first_block + task) * kBlockRows,
                   end = std::min(start + kBlockRows, at + batch.count);
      for (size_t row = std::max(start, at); row < end; ++row) {
        prepare_rows(*context.level, layout, batch, row - at, 1,
                     segment.vectors + row * layout.length, segment.masks + row);
        for (size_t j = 0; j < layout.attributes; ++j) {
          const float value = batch.attributes[(row - at) * layout.attributes + j];
          if (!std::isfinite(value)) throw_not_finite(batch.name, row - at, " in its attributes");
          segment.attributes[row * layout.attributes + j] = value;
        }
        encoder.write(row);
      }
    }
  });
}

}  // namespace facesig
