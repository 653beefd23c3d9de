#include "search/search.h"

#include "search/scanner.h"

namespace facesig {
namespace {

constexpr size_t kBudget = size_t{32} << 20;  // bytes, for each of: probes, hits, candidates
constexpr size_t kCandidateBytes = 12;

// Any thread's cutoff serves all. Only a higher one is written, since a write takes the cache line
// away from every other core.
void share_cutoffs(float* own, std::vector<std::atomic<float>>& shared) {
  for (size_t p = 0; p < shared.size(); ++p) {
    const float cutoff = shared[p].load(std::memory_order_relaxed);
    if (own[p] > cutoff) shared[p].store(own[p], std::memory_order_relaxed);
    own[p] = std::max(own[p], cutoff);
  }
}

// One call. It splits the probes into passes, and gives threads either whole passes or parts of
// one.
class Search {
 public:
  Search(const Context& context, const Table& table, const Batch& probes, const Matching& matching,
         const Query& query, const HitSink& sink)
      : context_(context),
        table_(table),
        probes_(probes),
        matching_(matching),
        query_(query),
        sink_(sink),
        rows_(query.only ? query.only->count : table.slots),
        k_(query.k == Query().k ? 0 : std::min(query.k, rows_)),
        screens_(query.screen && table.layout.length <= kMostScreened &&
                 Planner::screens(table.layout, rows_, probes.count, k_)) {}

  size_t run() {
    const size_t count = probes_.count;
    // On a small table most of the work is per probe, so the threads split the probes, not the
    // rows.
    const bool by_probes = rows_ <= std::min<size_t>(256 * count, 1 << 15) &&
                           (count >= 192 || rows_ * table_.layout.length <= 1 << 21);
    const double work = by_probes ? scan_work(count, screens_) + rank_work(count) : 0;
    size_t step =
        divide_up(count, round_up(divide_up(count, most_probes()), threads_for(count, work)));
    if (step > 12) step = round_up(step, 6);  // whole tiles
    parallel(context_, divide_up(count, step), work, [&](Tasks& tasks) {
      for (size_t i; tasks.next(i);) {
        run_pass(i * step, std::min(step, count - i * step), screens_, nullptr);
        if (!by_probes && context_.poll && i % 16 == 15) context_.poll();  // many short passes
      }
    });
    return scored_;
  }

 private:
  // Enough to share the cost of reading a block, and few enough for their sums to stay in the
  // cache.
  size_t most_probes() const {
    const Layout& layout = table_.layout;
    const size_t bytes =
        std::max(4 * layout.length + 24 * layout.attributes, 6 * kCandidateBytes * k_);
    // Gathering a block's rows costs as much as a hundred probes do.
    const bool gathers = 2 * rows_ < table_.slots && rows_ > kBlockRows;
    const size_t most = gathers ? 516 : !screens_ ? 66 : layout.length <= 128 ? 132 : 258;
    return std::clamp<size_t>(kBudget / bytes, 1, most);
  }

  double scan_work(size_t count, bool screens) const {
    const double numbers = double(rows_) * double(table_.layout.length + 64);
    return numbers * (screens ? double(count + 10) / 4 : double(count + 5));
  }

  double rank_work(size_t count) const {
    const size_t length = table_.layout.length;
    return double(count) * double(k_ * (1500 + 4 * length * screens_) + 32 * length + 12000);
  }

  // With `wanted`, only the probes that it flags have their hits sent to the sink.
  void run_pass(size_t first, size_t count, bool screens, const char* wanted) {
    const Layout& layout = table_.layout;
    Pass pass{context_,
              table_,
              query_,
              rows_,
              first,
              Probes(*context_.level, layout, probes_, matching_, first, count),
              matching_.attribute_weight > 0 && !matching_.weights.values &&
                  layout.attributes <= kMostScreened};
    if (screens) {
      const float* const attributes =
          pass.attribute_codes ? probes_.attributes + first * layout.attributes : nullptr;
      pass.codes = std::make_unique<ProbeCodes>(pass.probes, layout, attributes, rows_);
      float floor = HUGE_VALF;
      for (size_t p = 0; p < count; ++p) floor = std::min(floor, pass.floor(p));
      if (!table_.sketches.empty() && uses_sketch(layout, count, floor)) {
        pass.sketch_codes =
            std::make_unique<ProbeCodes>(pass.probes, sketch_layout(layout), attributes, rows_);
      }
    }
    std::vector<std::optional<Shortlists>> lists = scan(pass);
    const std::vector<char> failed = rank(pass, lists, wanted);
    scored_ += pass.scored;
    const auto start = std::find(failed.begin(), failed.end(), 1);
    if (start == failed.end()) return;
    const auto end = std::find(failed.rbegin(), failed.rend(), 1).base();
    run_pass(first + size_t(start - failed.begin()), size_t(end - start), false, &*start);
  }

  // Gives each thread's lists. The caller's are the first, and a thread that came late has none.
  std::vector<std::optional<Shortlists>> scan(Pass& pass) const {
    const size_t count = pass.probes.count;
    const double work = scan_work(count, bool(pass.codes));
    const size_t threads = threads_for(divide_up(rows_, kBlockRows), work);
    const size_t longest = (size_t{1} << 28) / ((table_.layout.length + 64) * (count + 128));
    const size_t step =
        round_up(std::min(longest, threads > 1 ? rows_ / threads / 8 : rows_) + 1, kBlockRows);
    const size_t most = std::max(8 * k_, kBudget / (4 * kCandidateBytes * count * threads));
    std::vector<std::optional<Shortlists>> lists(threads);
    std::vector<std::atomic<float>> cutoffs(threads > 1 && pass.ranked() ? count : 0);
    for (std::atomic<float>& cutoff : cutoffs) cutoff = -HUGE_VALF;
    parallel(context_, std::max<size_t>(divide_up(rows_, step), 1), work, [&](Tasks& tasks) {
      const size_t thread = tasks.join();
      if (thread >= threads) return;  // the limit has just been raised
      Shortlists& own = lists[thread].emplace(pass);
      Scanner scanner(pass, own, most);
      for (size_t task; tasks.next_of(thread, task);) {
        share_cutoffs(own.cutoffs(), cutoffs);
        scanner.scan(task * step, std::min((task + 1) * step, rows_));
      }
      scanner.finish();
    });
    return lists;
  }

  // Sends each probe's hits to the sink, except those whose cutoff was too high, which it flags.
  std::vector<char> rank(Pass& pass, std::vector<std::optional<Shortlists>>& lists,
                         const char* wanted) const {
    const size_t count = pass.probes.count;
    Shortlists& merged = *lists[0];
    size_t listed = 0;
    for (size_t p = 0; p < count; ++p) listed += merged[p].size;
    const double work = rank_work(count) + 2000 * double(listed * lists.size());
    const size_t parts = threads_for(count, work);
    std::vector<char> failed(count);
    parallel(context_, parts, work, [&](Tasks& tasks) {
      Ranker ranker(pass, merged);
      for (size_t part; tasks.next(part);) {
        const size_t start = count * part / parts, end = count * (part + 1) / parts;
        for (size_t other = 1; other < lists.size(); ++other) {
          for (size_t p = start; lists[other] && p < end; ++p) ranker.merge(p, *lists[other]);
        }
        ranker.rescore(start, end);
        for (size_t p = start; p < end && (p % 16 || tasks.running()); ++p) {
          std::vector<Hit>& hits = ranker.hits(p);
          failed[p] = pass.codes && hits.size() < query_.k && merged.cutoffs()[p] > pass.floor(p);
          if (!failed[p] && (!wanted || wanted[p])) sink_(pass.first + p, hits);
        }
      }
    });
    return failed;
  }

  const Context& context_;
  const Table& table_;
  const Batch& probes_;
  const Matching& matching_;
  const Query& query_;
  const HitSink& sink_;
  const size_t rows_, k_;  // k_ is 0 for a range search
  const bool screens_;
  std::atomic<size_t> scored_{0};
};

}  // namespace

// Three bits save only memory traffic, which many probes share, and their slack is 0.2.
bool uses_sketch(const Layout& layout, size_t probes, float floor) {
  return has_sketch(layout) && (layout.patches > 1 || (probes <= kFewProbes && floor >= 0.3f));
}

size_t search(const Context& context, const Table& table, const Batch& probes,
              const Matching& matching, Query query, const HitSink& sink) {
  if (table.slots >= kScored || table.segment_rows >= kScored)
    throw std::invalid_argument("one search can take at most 2,147,483,647 entries: use shards");
  if (query.k == 0) query.k = 1, query.only = Slots{nullptr, 0};
  return probes.count ? Search(context, table, probes, matching, query, sink).run() : 0;
}

}  // namespace facesig
