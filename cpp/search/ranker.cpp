#include "search/ranker.h"

#include <numeric>

#include "search/verifier.h"

namespace facesig {
namespace {

constexpr auto better = [](const Hit& a, const Hit& b) {
  return a.score != b.score ? a.score > b.score : a.id < b.id;
};

// A stable sort by a key below `buckets`, which calls put(place, i). `starts` is scratch.
template <class Key, class Put>
void counting_sort(size_t count, size_t buckets, uint32_t* starts, Key key, Put put) {
  std::fill_n(starts, buckets, 0);
  for (size_t i = 0; i < count; ++i) ++starts[key(i)];
  std::exclusive_scan(starts, starts + buckets, starts, uint32_t{0});
  for (size_t i = 0; i < count; ++i) put(starts[key(i)]++, i);
}

}  // namespace

uint32_t Ranker::person(uint32_t slot) const {
  const int32_t number = pass_.query.people[slot & ~kScored];
  return number < 0 ? slot | kScored : uint32_t(number);
}

// A cutoff that k of a list's rows reach with these values, or k of its people.
float Ranker::kth_best(float* values, const Candidates& list) {
  if (!pass_.query.people || pass_.query.k == 1)
    return kernels_.cutoff_for(values, list.size, pass_.query.k);
  for (const size_t places = list.size + kSpare;; depth_ *= 2) {
    const float least = kernels_.cutoff_for(values, list.size, depth_);
    Candidates leaders = Shortlists::list_in(leaders_.room(3 * places), places);
    kernels_.keep({values, values, list.slots, list.size}, least, leaders);
    bests_.clear(leaders.size);
    for (size_t i = 0; i < leaders.size; ++i)
      bests_.offer(person(leaders.slots[i]), leaders.uppers[i]);
    if (bests_.size() >= pass_.query.k || leaders.size == list.size)
      return kernels_.cutoff_for(bests_.values(), bests_.size(), pass_.query.k);
  }
}

void Ranker::raise_cutoff(size_t p) {
  Candidates& list = lists_[p];
  float& cutoff = lists_.cutoffs()[p];
  if (list.size > pass_.query.k) cutoff = std::max(cutoff, kth_best(list.likely_lows, list));
  const Candidates all = list;
  list.size = 0;
  kernels_.keep(all, cutoff, list);
}

// Drops the rows that another of the same person surely beats. The screen's error bound is
// symmetric about its estimate, and the likely low is below the estimate. So the upper bound,
// mirrored about the likely low, is a safe lower bound.
void Ranker::drop_outscored(Candidates& list) {
  bests_.clear(list.size);
  for (size_t i = 0; i < list.size; ++i) {
    const float lower = list.likely_lows[i] - (list.uppers[i] - list.likely_lows[i]);
    bests_.offer(person(list.slots[i]), std::max(-HUGE_VALF, lower));
  }
  for (size_t i = 0; i < list.size; ++i) {
    const float best = bests_.offer(person(list.slots[i]), -HUGE_VALF);
    list.uppers[i] = list.uppers[i] < best ? -HUGE_VALF : list.uppers[i];
  }
}

void Ranker::prune(size_t p, size_t most) {
  Candidates& list = lists_[p];
  raise_cutoff(p);
  if (list.size > most) {
    rescore(p, p + 1);
    if (pass_.ranked()) {  // rows that tie can only be dropped by their ids
      const std::vector<Hit>& best = hits(p);
      list.size = best.size();
      for (size_t i = 0; i < list.size; ++i) {
        list.uppers[i] = list.likely_lows[i] = best[i].score;
        list.slots[i] = uint32_t(best[i].slot) | kScored;
      }
    }
  }
  lists_.set_limit(p,
                   list.size + std::max(list.size, pass_.ranked() ? 2 * pass_.query.k + 16 : 64));
}

void Ranker::merge(size_t p, const Shortlists& other) {
  float& cutoff = lists_.cutoffs()[p];
  cutoff = std::max(cutoff, other.cutoffs()[p]);
  lists_.set_limit(p, lists_[p].size + other[p].size);
  kernels_.keep(other[p], cutoff, lists_[p]);
}

void Ranker::rescore(size_t first, size_t end) {
  if (!pass_.codes) return;
  const size_t k = pass_.query.k;
  // If many are listed, score the most promising first: that raises the cutoff past many others.
  for (bool likeliest = true, more = true; more; likeliest = false) {
    more = false;
    for (size_t p = first; p < end; ++p) {
      Candidates& list = lists_[p];
      raise_cutoff(p);
      if (pass_.query.people) {
        drop_outscored(list);
        const Candidates all = list;
        list.size = 0;
        kernels_.keep(all, lists_.cutoffs()[p], list);
      }
      if (!likeliest || list.size / 4 <= k || (list.size - k) * pass_.table.layout.length < 8192) {
        queue(p, list.uppers, -HUGE_VALF);
        continue;
      }
      float* const middles = middles_.room(list.size + kSpare);
      for (size_t i = 0; i < list.size; ++i)
        middles[i] = std::max(-HUGE_VALF, list.uppers[i] / 2 + list.likely_lows[i] / 2);
      queue(p, middles, kth_best(middles, list));
      more = true;
    }
    score_queued(end - first > 1);
  }
}

void Ranker::queue(size_t p, const float* values, float least) {
  const Candidates list = lists_[p];
  size_t count = queued_.size();
  queued_.resize(count + list.size);
  for (size_t i = 0; i < list.size; ++i) {
    queued_[count] = {list.slots[i], uint32_t(p), uint32_t(i)};
    count += (list.slots[i] < kScored) & (values[i] >= least);
  }
  queued_.resize(count);
}

void Ranker::score_queued(bool shared_rows) {
  const Table& table = pass_.table;
  const Probes& probes = pass_.probes;
  const size_t length = table.layout.length;
  if (shared_rows && 4 * queued_.size() > pass_.rows && pass_.rows * length > 1 << 17) {
    // In the order of the rows, each comes from memory once for all the probes that want it.
    int shift = 0;
    while (length << shift < 1 << 11 || table.slots >> shift > queued_.size()) ++shift;
    const size_t buckets = (table.slots >> shift) + 1;
    std::vector<Queued> ordered(queued_.size());
    counting_sort(
        queued_.size(), buckets, keys_.room(buckets),
        [&](size_t i) { return queued_[i].slot >> shift; },
        [&](size_t place, size_t i) { ordered[place] = queued_[i]; });
    queued_.swap(ordered);
  }
  constexpr size_t kAtOnce = Probes::kMostPairs;
  const size_t step = std::clamp<size_t>((1 << 19) / length, 4, kAtOnce);
  const double work = 8 * double(queued_.size() * (length + 128));
  parallel(pass_.context, divide_up(queued_.size(), step), work, [&](Tasks& tasks) {
    uint32_t owners[kAtOnce], slots[kAtOnce];
    Row rows[kAtOnce];
    float scores[kAtOnce];
    for (size_t task, thread = tasks.join(); tasks.next_of(thread, task);) {
      const Queued* const queued = &queued_[task * step];
      const size_t count = std::min(step, queued_.size() - task * step);
      for (size_t i = 0; i < count; ++i)
        owners[i] = queued[i].probe, rows[i] = row_at(table, slots[i] = queued[i].slot);
      if (table.verifier) table.verifier->verify(table, slots, count);
      probes.score(owners, rows, count, scores);
      for (size_t i = 0; i < count; ++i) {
        const Candidates& list = lists_[queued[i].probe];
        const size_t place = queued[i].place;
        list.uppers[place] = list.likely_lows[place] =
            std::max(-HUGE_VALF, scores[i]);  // never NaN
        list.slots[place] = queued[i].slot | kScored;
      }
    }
  });
  pass_.scored += queued_.size();
  queued_.clear();
}

// A radix sort by quantised score, and then a comparison sort within each run of equal keys.
void Ranker::sort_hits(const Candidates& list) {
  const size_t count = list.size;
  const float* const scores = list.uppers;
  int bits = 6;
  while (bits < 11 && size_t{4} << bits < count) ++bits;
  uint32_t *const keys = keys_.room(3 * count + (size_t{1} << bits)), *const order = keys + count,
                  *const sorted_keys = order + count, *const starts = sorted_keys + count;
  hits_.resize(count);
  const int64_t* const ids = pass_.table.ids;
  const auto put = [&, hits = hits_.data()](size_t place, size_t i) {
    const int64_t slot = list.slots[i] & ~kScored;
    hits[place] = {scores[i], ids ? ids[slot] : slot, slot};
    sorted_keys[place] = keys[i];
  };
  if (count <= 64) {
    kernels_.ranks(scores, count, keys);
    std::fill_n(order, count, 0);
    for (size_t i = 0; i < count; ++i) put(keys[i] + order[keys[i]]++, i);
  } else {
    float low = scores[0], high = low;
#pragma omp simd reduction(min : low) reduction(max : high)
    for (size_t i = 0; i < count; ++i) {
      low = scores[i] < low ? scores[i] : low;
      high = scores[i] > high ? scores[i] : high;
    }
    const float last = float((1 << 2 * bits) - 1), scale = last / (high - low);
    for (size_t i = 0; i < count; ++i)  // NaN, from equal or infinite scores, becomes 0
      keys[i] = uint32_t(int32_t(std::min(last, std::max(0.0f, (high - scores[i]) * scale))));
    if (!(high - low < HUGE_VALF)) std::fill_n(keys, count, 0);
    const uint32_t buckets = uint32_t{1} << bits;
    counting_sort(
        count, buckets, starts, [=](size_t i) { return keys[i] & (buckets - 1); },
        [=](size_t place, size_t i) { order[place] = uint32_t(i); });
    counting_sort(
        count, buckets, starts, [=](size_t i) { return keys[order[i]] >> bits; },
        [&](size_t place, size_t i) { put(place, order[i]); });
  }
  const size_t wanted = pass_.query.people ? count : std::min(count, pass_.query.k);
  for (size_t start = 0, end; start < wanted; start = end) {
    for (end = start + 1; end < count && sorted_keys[end] == sorted_keys[start];) ++end;
    Hit* const hits = hits_.data();
    if (end > 2 * wanted) {
      std::partial_sort(hits + start, hits + wanted, hits + end, better);
    } else if (end - start > 1) {
      std::sort(hits + start, hits + end, better);
    }
  }
}

std::vector<Hit>& Ranker::hits(size_t p) {
  raise_cutoff(p);
  sort_hits(lists_[p]);
  if (pass_.query.people) {
    bests_.clear(hits_.size());
    size_t kept = 0;
    for (const Hit& hit : hits_) {
      bests_.offer(person(uint32_t(hit.slot)), 0);
      hits_[kept] = hit;
      kept = bests_.size();
    }
    hits_.resize(kept);
  }
  hits_.resize(std::min(hits_.size(), pass_.query.k));
  return hits_;
}

}  // namespace facesig
