#include "search/search.h"

#include <bitset>
#include <cmath>
#include <cstring>

#include "search/candidates.h"
#include "search/pace.h"
#include "search/probe_codes.h"

namespace facesig {
namespace {

constexpr size_t kMostProbes = 512;                 // in one pass over the gallery
constexpr size_t kBudget = size_t{32} << 20;        // bytes, for each of: probes, hits, candidates
constexpr size_t kFewestScreened = 4 * kBlockRows;  // below this, coding the probes costs more

size_t count_bits(uint64_t bits) { return bits ? std::bitset<64>(bits).count() : 0; }

template <class Body>
void each_bit(uint64_t bits, Body body) {
  // The lowest set bit, alone, is a power of two, and a double shows its exponent.
  for (; bits; bits &= bits - 1) {
    const double power = double(bits & (~bits + 1));
    uint64_t pattern;
    std::memcpy(&pattern, &power, sizeof pattern);
    body(size_t(pattern >> 52) - 1023);
  }
}

// What the threads share during one pass of some probes over the gallery.
struct Pass {
  const Table& table;
  const Probes probes;
  std::optional<ProbeCodes> codes;
  bool attribute_codes;
  size_t k;  // 0 for a range search, whose bar never moves
  std::vector<Collector> collectors;
  std::vector<Due> due;
  std::atomic<size_t> scored{0};
};

// One thread's part of a pass.
class Scanner {
 public:
  Scanner(Pass& pass, Tasks& tasks)
      : pass_(pass),
        tasks_(tasks),
        table_(pass.table),
        layout_(table_.layout),
        count_(pass.probes.count),
        room_(std::min<size_t>(kBudget / sizeof(Candidate) / count_ / tasks.threads(), 1 << 16)),
        pace_(layout_, count_, pass.k),
        scores_(count_ * kBlockRows) {
    if (pass.codes) prepare_screen(*pass.codes);
  }
  ~Scanner() { pass_.scored += scored_; }

  void scan_block(size_t slot) {
    const size_t rows = std::min(kBlockRows, table_.slots - slot);
    const uint64_t live = live_rows(slot, rows);
    const size_t alive = count_bits(live);
    seen_ += alive;
    if (alive == 0) return;
    if (!pass_.codes || pace_.resting() || !screen(slot, rows, live, alive))
      score_block(slot, rows, live, alive);
  }

  // Every thread helps with every probe, so that even one probe's candidates are shared out.
  void finish() {
    for (size_t p = 0; p < waiting_.size(); ++p) {
      settle_likely(p);
      pass_.due[p].merge(waiting_[p].release(pass_.collectors[p].bar()));
    }
    for (size_t p = 0; p < waiting_.size(); ++p) score_due(p);
  }

 private:
  void prepare_screen(const ProbeCodes& codes) {
    const bool cosines = pass_.probes.attributes && !pass_.attribute_codes;
    cosines_ = Buffer<float>(cosines ? count_ * kBlockRows : 0, 0);
    waiting_.resize(count_);
    estimates_ = Buffer<float>(count_ * kBlockRows);
    bars_ = Buffer<float>(count_);
    passed_ = Buffer<uint64_t>(count_);
    sums_ = Buffer<int32_t>(count_ * (codes.planes + 2) * kBlockRows);
    panel_ = Buffer<uint8_t>(count_ > kFewProbes ? kBlockRows / kGroupRows * kPanelGroupBytes : 0);
    job_ = {&layout_,
            nullptr,
            nullptr,
            true,
            count_,
            codes.planes,
            codes.bounds.data(),
            codes.codes.data(),
            codes.stride,
            codes.runs.data(),
            codes.runs.size(),
            pass_.attribute_codes,
            cosines_.data(),
            pass_.probes.attribute_weight,
            bars_.data(),
            passed_.data(),
            scores_.data(),
            estimates_.data(),
            &coarse_passes_,
            sums_.data(),
            panel_.data()};
  }

  uint64_t live_rows(size_t slot, size_t rows) const {
    const uint64_t all = ~uint64_t{0} >> (kBlockRows - rows);
    if (!table_.live || !std::memchr(table_.live + slot, 0, rows)) return all;
    uint64_t live = 0;
    for (size_t r = 0; r < rows; ++r) live |= uint64_t{table_.live[slot + r] != 0} << r;
    return live;
  }

  const Segment& segment_of(size_t slot) const {
    return table_.segments[slot / table_.segment_rows];
  }

  void score(size_t probe, size_t probes, size_t slot, size_t rows, float* out) {
    const Segment& segment = segment_of(slot);
    const size_t row = slot % table_.segment_rows;
    pass_.probes.score(
        probe, probes,
        {segment.vectors + row * layout_.length, segment.masks + row, rows, layout_.length},
        segment.attributes + row * layout_.attributes, out, kBlockRows);
    scored_ += probes * rows;
  }

  Hit hit(float score, size_t slot) const {
    return {score, table_.ids ? table_.ids[slot] : int64_t(slot), int64_t(slot)};
  }

  void score_block(size_t slot, size_t rows, uint64_t live, size_t alive) {
    if (2 * alive > rows) {
      score(0, count_, slot, rows, scores_.data());
    } else {
      each_bit(live, [&](size_t r) { score(0, count_, slot + r, 1, &scores_[r]); });
    }
    for (size_t p = 0; p < count_; ++p) {
      Collector& collector = pass_.collectors[p];
      const float* scores = &scores_[p * kBlockRows];
      std::unique_lock lock(collector.mutex, std::defer_lock);
      each_bit(live, [&](size_t r) {
        if (!(scores[r] >= collector.bar())) return;
        if (!lock) lock.lock();
        collector.offer(hit(scores[r], slot + r));
      });
    }
  }

  // False if it pruned too little to be worth using.
  bool screen(size_t slot, size_t rows, uint64_t live, size_t alive) {
    if (alive <= kBlockRows / 8) return false;
    const Segment& segment = segment_of(slot);
    const size_t row = slot % table_.segment_rows;
    job_.coarse = segment.coarse + row / kGroupRows * layout_.coarse_bytes;
    job_.fine = segment.fine + row / kGroupRows * layout_.fine_bytes;
    job_.use_fine = !pace_.coarse();
    if (cosines_.data()) {
      pass_.probes.attributes->cosines(0, count_, segment.attributes + row * layout_.attributes,
                                       rows, cosines_.data(), kBlockRows);
    }
    for (size_t p = 0; p < count_; ++p) {
      // A wholly hidden probe never gets a bar, and would drag the others into the plain scan.
      bars_[p] = pass_.probes.masks[p] ? pass_.collectors[p].bar() : HUGE_VALF;
    }
    pass_.probes.level.screen_block(job_);

    size_t passes = 0;
    for (size_t p = 0; p < count_; ++p) passes += count_bits(passed_[p] &= live);
    const bool pruned = pace_.pruned(passes, count_ * alive, seen_);
    pace_.observe(coarse_passes_);
    for (size_t p = 0; pruned && p < count_; ++p) {
      if (passed_[p]) defer(p, slot);
    }
    return pruned;
  }

  void defer(size_t p, size_t slot) {
    Waiting& waiting = waiting_[p];
    each_bit(passed_[p], [&](size_t r) {
      const float upper = scores_[p * kBlockRows + r];
      waiting.add({std::isnan(upper) ? HUGE_VALF : upper, estimates_[p * kBlockRows + r],
                   int64_t(slot + r)},
                  bars_[p]);
    });
    // Among 2k likely hits half are scored, so the bar is raised each time the rows seen triple.
    if (pass_.k && waiting.likely() * tasks_.threads() >= 2 * pass_.k) settle_likely(p);
    if (waiting.crowded(room_, bars_[p])) {
      pass_.due[p].merge(waiting.release(bars_[p]));
      score_due(p);
    }
  }

  void score_candidate(size_t p, const Candidate& candidate) {
    Collector& collector = pass_.collectors[p];
    if (candidate.upper < collector.bar()) return;
    float exact;
    score(p, 1, size_t(candidate.slot), 1, &exact);
    if (!(exact >= collector.bar())) return;
    std::lock_guard lock(collector.mutex);
    collector.offer(hit(exact, size_t(candidate.slot)));
  }

  void settle_likely(size_t p) {
    waiting_[p].settle_likely(
        [&] { return tasks_.running() ? pass_.collectors[p].bar() : HUGE_VALF; },
        [&](const Candidate& candidate) { score_candidate(p, candidate); });
  }

  // Best first, since each hit raises the bar for the rest.
  void score_due(size_t p) {
    constexpr size_t kMost = 32, kAhead = 3;  // rows are fetched early, so their misses overlap
    const size_t most = std::clamp<size_t>((1 << 16) / layout_.length, 1, kMost);
    Candidate taken[kMost];
    while (tasks_.running()) {
      const size_t count = pass_.due[p].take(pass_.collectors[p].bar(), most, taken);
      if (count == 0) return;
      for (size_t i = 0; i < count + kAhead; ++i) {
        if (i < count) fetch(size_t(taken[i].slot));
        if (i >= kAhead) score_candidate(p, taken[i - kAhead]);
      }
    }
  }

  void fetch(size_t slot) const {
    const Segment& segment = segment_of(slot);
    const size_t row = slot % table_.segment_rows;
    const auto ask = pass_.probes.level.fetch;
    ask(segment.masks + row, sizeof(uint64_t));
    ask(segment.attributes + row * layout_.attributes, sizeof(float) * layout_.attributes);
    ask(segment.vectors + row * layout_.length,
        sizeof(float) * std::min<size_t>(layout_.length, 1024));
  }

  Pass& pass_;
  Tasks& tasks_;
  const Table& table_;
  const Layout& layout_;
  const size_t count_, room_;
  Pace pace_;
  size_t seen_ = 0, scored_ = 0, coarse_passes_ = 0;
  Buffer<float> scores_, estimates_, cosines_, bars_;
  Buffer<uint64_t> passed_;
  Buffer<int32_t> sums_;
  Buffer<uint8_t> panel_;
  std::vector<Waiting> waiting_;
  ScreenJob job_{};
};

void scan(const Context& context, Pass& pass) {
  const Table& table = pass.table;
  const size_t length = table.layout.length + 32, probes = pass.probes.count;
  // About a megabyte of codes for one probe, and less for many: long enough to stream well.
  const size_t task_rows = round_up(divide_up(size_t{1} << 24, length * (16 + probes)), kBlockRows);
  const double work =
      double(table.slots) * double(length) * double(probes + 8) / (pass.codes ? 4 : 1);
  parallel(context, divide_up(table.slots, task_rows), work, [&](Tasks& tasks) {
    Scanner scanner(pass, tasks);
    for (size_t task; tasks.next(task);) {
      const size_t end = std::min((task + 1) * task_rows, table.slots);
      for (size_t slot = task * task_rows; slot < end; slot += kBlockRows) scanner.scan_block(slot);
    }
    scanner.finish();
  });
}

}  // namespace

size_t search(const Context& context, const Table& table, const Batch& probes,
              const Matching& matching, Query query, const HitSink& sink) {
  const Layout& layout = table.layout;
  const bool range = query.k == Query().k;
  const size_t k = range ? 0 : std::min(query.k, table.slots);
  const size_t probe_bytes = std::max(4 * layout.length + 24 * layout.attributes, sizeof(Hit) * k);
  const size_t passes =
      divide_up(probes.count, std::clamp<size_t>(kBudget / probe_bytes, 1, kMostProbes));
  size_t scored = 0;
  for (size_t i = 0; i < passes; ++i) {
    const size_t first = probes.count * i / passes, count = probes.count * (i + 1) / passes - first;
    Pass pass{table,
              Probes(*context.level, layout, probes, matching, first, count),
              std::nullopt,
              matching.attribute_weight > 0 && !matching.weights.values &&
                  layout.attributes <= kMostScreened,
              k,
              std::vector<Collector>(count),
              std::vector<Due>(count)};
    for (size_t p = 0; p < count; ++p) {
      const float own = query.floors ? query.floors[first + p] : query.floor;
      pass.collectors[p].start(query.k, std::max(query.floor, own));
    }
    if (query.screen && layout.length <= kMostScreened && table.slots > kFewestScreened &&
        double(table.slots) * Pace::break_even(layout, count) > 3 * double(k)) {
      pass.codes.emplace(pass.probes, pass.attribute_codes
                                          ? probes.attributes + first * layout.attributes
                                          : nullptr);
    }
    if (query.k > 0) scan(context, pass);
    scored += pass.scored;
    const double sorting = 1000 * double(count) * double(range ? pass.scored / count : k);
    parallel(context, count, sorting, [&](Tasks& tasks) {
      for (size_t p; tasks.next(p);) sink(first + p, pass.collectors[p].sorted_hits());
    });
    if (context.poll && i + 1 < passes && i % 16 == 15)
      context.poll();  // many small passes are a long call too
  }
  return scored;
}

}  // namespace facesig
