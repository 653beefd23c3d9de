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

// A bar that k of a list's rows reach with these values, or k of its people.
float Ranker::kth_best(float* values, const Candidates& list) {
  if (!pass_.query.people || pass_.query.k == 1)
    return kernels_.bar_for(values, list.size, pass_.query.k);
  for (const size_t places = list.size + kSpare;; depth_ *= 2) {
    const float least = kernels_.bar_for(values, list.size, depth_);
    Candidates leaders = Shortlists::list_in(leaders_.room(3 * places), places);
    kernels_.keep({values, values, list.slots, list.size}, least, leaders);
    bests_.clear(leaders.size);
    for (size_t i = 0; i < leaders.size; ++i)
      bests_.offer(person(leaders.slots[i]), leaders.uppers[i]);
    if (bests_.size() >= pass_.query.k || leaders.size == list.size)
      return kernels_.bar_for(bests_.values(), bests_.size(), pass_.query.k);
  }
}

void Ranker::raise_bar(size_t p) {
  Candidates& list = lists_[p];
  float& bar = lists_.bars()[p];
  if (list.size > pass_.query.k) bar = std::max(bar, kth_best(list.likelies, list));
  const Candidates all = list;
  list.size = 0;
  kernels_.keep(all, bar, list);
}

// Drops the rows that another of the same person surely beats. The screen's bound is symmetric, and
// `likely` is under its middle, so a score is no further below that than `upper` is above.
void Ranker::drop_outscored(Candidates& list) {
  bests_.clear(list.size);
  for (size_t i = 0; i < list.size; ++i) {
    const float lower = list.likelies[i] - (list.uppers[i] - list.likelies[i]);
    bests_.offer(person(list.slots[i]), std::max(-HUGE_VALF, lower));
  }
  for (size_t i = 0; i < list.size; ++i) {
    const float best = bests_.offer(person(list.slots[i]), -HUGE_VALF);
    list.uppers[i] = list.uppers[i] < best ? -HUGE_VALF : list.uppers[i];
  }
}

void Ranker::thin(size_t p, size_t most) {
  Candidates& list = lists_[p];
  raise_bar(p);
  if (list.size > most) {
    settle(p, p + 1);
    if (pass_.ranked()) {  // only ids can part rows that tie
      const std::vector<Hit>& best = hits(p);
      list.size = best.size();
      for (size_t i = 0; i < list.size; ++i) {
        list.uppers[i] = list.likelies[i] = best[i].score;
        list.slots[i] = uint32_t(best[i].slot) | kScored;
      }
    }
  }
  lists_.set_limit(p,
                   list.size + std::max(list.size, pass_.ranked() ? 2 * pass_.query.k + 16 : 64));
}

void Ranker::absorb(size_t p, const Shortlists& other) {
  float& bar = lists_.bars()[p];
  bar = std::max(bar, other.bars()[p]);
  lists_.set_limit(p, lists_[p].size + other[p].size);
  kernels_.keep(other[p], bar, lists_[p]);
}

void Ranker::settle(size_t first, size_t end) {
  if (!pass_.codes) return;
  const size_t k = pass_.query.k;
  // Where the bounds are loose, the likeliest go first: their scores spare many of the others.
  for (bool likeliest = true, more = true; more; likeliest = false) {
    more = false;
    for (size_t p = first; p < end; ++p) {
      Candidates& list = lists_[p];
      raise_bar(p);
      if (pass_.query.people) {
        drop_outscored(list);
        const Candidates all = list;
        list.size = 0;
        kernels_.keep(all, lists_.bars()[p], list);
      }
      if (!likeliest || list.size / 4 <= k || (list.size - k) * pass_.table.layout.length < 8192) {
        make_due(p, list.uppers, -HUGE_VALF);
        continue;
      }
      float* const middles = middles_.room(list.size + kSpare);
      for (size_t i = 0; i < list.size; ++i)
        middles[i] = std::max(-HUGE_VALF, list.uppers[i] / 2 + list.likelies[i] / 2);
      make_due(p, middles, kth_best(middles, list));
      more = true;
    }
    score_due(end - first > 1);
  }
}

void Ranker::make_due(size_t p, const float* values, float least) {
  const Candidates list = lists_[p];
  size_t count = due_.size();
  due_.resize(count + list.size);
  for (size_t i = 0; i < list.size; ++i) {
    due_[count] = {list.slots[i], uint32_t(p), uint32_t(i)};
    count += (list.slots[i] < kScored) & (values[i] >= least);
  }
  due_.resize(count);
}

void Ranker::score_due(bool shared_rows) {
  const Table& table = pass_.table;
  const Probes& probes = pass_.probes;
  const size_t length = table.layout.length;
  if (shared_rows && 4 * due_.size() > pass_.rows && pass_.rows * length > 1 << 17) {
    // In the order of the rows, each comes from memory once for all the probes that want it.
    int shift = 0;
    while (length << shift < 1 << 11 || table.slots >> shift > due_.size()) ++shift;
    const size_t buckets = (table.slots >> shift) + 1;
    std::vector<Due> ordered(due_.size());
    counting_sort(
        due_.size(), buckets, keys_.room(buckets), [&](size_t i) { return due_[i].slot >> shift; },
        [&](size_t place, size_t i) { ordered[place] = due_[i]; });
    due_.swap(ordered);
  }
  constexpr size_t kAtOnce = Probes::kMostPairs;
  const size_t step = std::clamp<size_t>((1 << 19) / length, 4, kAtOnce);
  const double work = 8 * double(due_.size() * (length + 128));
  parallel(pass_.context, divide_up(due_.size(), step), work, [&](Tasks& tasks) {
    uint32_t owners[kAtOnce], slots[kAtOnce];
    Row rows[kAtOnce];
    float scores[kAtOnce];
    for (size_t task, thread = tasks.join(); tasks.next_of(thread, task);) {
      const Due* const due = &due_[task * step];
      const size_t count = std::min(step, due_.size() - task * step);
      for (size_t i = 0; i < count; ++i)
        owners[i] = due[i].probe, rows[i] = row_at(table, slots[i] = due[i].slot);
      if (table.verifier) table.verifier->verify(table, slots, count);
      probes.score(owners, rows, count, scores);
      for (size_t i = 0; i < count; ++i) {
        const Candidates& list = lists_[due[i].probe];
        const size_t place = due[i].place;
        list.uppers[place] = list.likelies[place] = std::max(-HUGE_VALF, scores[i]);  // never NaN
        list.slots[place] = due[i].slot | kScored;
      }
    }
  });
  pass_.scored += due_.size();
  due_.clear();
}

// Orders the rows by a key that falls with their score, and then compares only those of one key.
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
  raise_bar(p);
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
