// The public C++ interface, as an installed package, against the score in double precision.
#include <facesig/facesig.h>

#include <algorithm>
#include <atomic>
#include <cmath>
#include <cstdio>
#include <cstdlib>
#include <random>
#include <stdexcept>
#include <thread>

using namespace facesig;
using std::size_t;

#define CHECK(...)                                                        \
  if (!(__VA_ARGS__)) {                                                   \
    std::fprintf(stderr, "line %d: %s failed\n", __LINE__, #__VA_ARGS__); \
    std::abort();                                                         \
  }

namespace {

constexpr Shape kShape{3, 5, 4};
constexpr size_t kLength = kShape.patches * kShape.numbers;

struct Data {
  Data(size_t count, unsigned seed)
      : count(count),
        features(count * kLength),
        attributes(count * kShape.attributes),
        visible(count * kShape.patches) {
    std::mt19937 random(seed);
    std::normal_distribution<float> normal;
    for (float& x : features) x = normal(random);
    for (float& x : attributes) x = normal(random);
    for (auto& flag : visible) flag = random() % 4 != 0;
  }
  operator Signatures() const {
    return {count, features.data(), visible.data(), attributes.data()};
  }

  size_t count;
  std::vector<float> features, attributes;
  std::vector<std::uint8_t> visible;
};

double cosine(const float* a, const float* b, size_t count, const std::vector<double>& w = {}) {
  double ab = 0, aa = 0, bb = 0;
  for (size_t i = 0; i < count; ++i) {
    const double weight = w.empty() ? 1 : w[i];
    ab += weight * a[i] * b[i], aa += weight * a[i] * a[i], bb += weight * b[i] * b[i];
  }
  return ab / std::sqrt(aa * bb);
}

double reference(const Data& a, size_t i, const Data& b, size_t j, const Matcher& matcher) {
  const auto [m, d, n] = kShape;
  double total = 0, shared = 0;
  for (size_t p = 0; p < m; ++p) {
    if (!a.visible[i * m + p] || !b.visible[j * m + p]) continue;
    total += cosine(&a.features[(i * m + p) * d], &b.features[(j * m + p) * d], d);
    ++shared;
  }
  if (shared == 0) return -HUGE_VAL;
  return total / shared + matcher.attribute_weight * cosine(&a.attributes[i * n],
                                                            &b.attributes[j * n], n,
                                                            matcher.per_attribute);
}

bool same(const Matches& a, const Matches& b) {
  return std::equal(a.begin(), a.end(), b.begin(), b.end(),
                    [](Match x, Match y) { return x.id == y.id && x.score == y.score; });
}

template <class Call>
bool refused(Call call, const std::string& words) {
  try {
    call();
  } catch (const std::invalid_argument& error) {
    return std::string(error.what()).find(words) != std::string::npos;
  }
  return false;
}

// Ids divisible by `step` are those still in the gallery.
void check_searches(const Gallery& gallery, const Data& rows, size_t step, const Matcher& matcher) {
  const Data probes(6, 1);
  const std::vector<float> all = scores(kShape, probes, rows, matcher);
  const auto top = gallery.search(probes, 7, matcher);
  const auto range = gallery.range_search(probes, 0.8f, matcher);
  for (size_t p = 0; p < probes.count; ++p) {
    Matches ranked;
    for (size_t r = 0; r < rows.count; r += step) {
      const float score = all[p * rows.count + r];
      const double exact = reference(probes, p, rows, r, matcher);
      CHECK(score == exact || std::abs(score - exact) < 2e-5);
      if (std::isfinite(score)) ranked.push_back({std::int64_t(r), score});
    }
    std::stable_sort(ranked.begin(), ranked.end(),
                     [](Match a, Match b) { return a.score > b.score; });
    const auto low =
        std::find_if(ranked.begin(), ranked.end(), [](Match m) { return m.score < 0.8f; });
    CHECK(same(range[p], {ranked.begin(), low}));
    ranked.resize(std::min<size_t>(ranked.size(), 7));
    CHECK(same(top[p], ranked));
  }
}

void searches_are_exact_before_and_after_removals() {
  const Data rows(70000, 0);  // more than one segment
  Gallery gallery(kShape);
  CHECK(gallery.search(Data(1, 0), 3).at(0).empty());
  CHECK(gallery.add(rows).back() == 69999);
  check_searches(gallery, rows, 1, {});
  check_searches(gallery, rows, 1, {0.5f, {1, 0, 2, 0.5}});
  for (const size_t step : {2, 8}) {  // the second packs the rows
    std::vector<std::int64_t> doomed{-1, 70000};
    for (size_t id = 0; id < rows.count; ++id) {
      if (id % step) doomed.push_back(std::int64_t(id));
    }
    const size_t before = gallery.size();
    CHECK(gallery.remove(doomed) == before - rows.count / step);
    CHECK(gallery.size() == rows.count / step);
    check_searches(gallery, rows, step, {});
  }
  Gallery moved = std::move(gallery);
  CHECK(moved.add(Data(1, 2)).at(0) == 70000);
}

void bad_arguments_are_refused_and_change_nothing() {
  Gallery gallery(kShape);
  const Data good(2, 0);
  gallery.add(good);
  Data bad(70000, 0);
  bad.features[69000 * kLength] = NAN;
  bad.visible[69000 * kShape.patches] = 1;
  const Signatures bare{2, good.features.data()};
  CHECK(refused([&] { gallery.add(bad); }, "row 69000"));
  CHECK(refused([&] { gallery.add(bare); }, "attributes"));
  CHECK(refused([&] { gallery.add({1, nullptr}); }, "null"));
  CHECK(refused([&] { gallery.search(bare, 1); }, "attributes"));
  CHECK(refused([&] { gallery.search(good, 0); }, "at least 1"));
  CHECK(refused([&] { gallery.search(good, 1, {-1}); }, "negative"));
  CHECK(refused([&] { gallery.search(good, 1, {1, {1, 2}}); }, "per_attribute"));
  CHECK(refused([&] { gallery.range_search(good, NAN); }, "NaN"));
  CHECK(refused([] { Gallery({0, 8}); }, "patches"));
  CHECK(refused([] { Gallery({2, size_t{1} << 20}); }, "at most"));
  CHECK(gallery.search(bare, 100, {0}).at(0).size() <= 2);
  bad.visible[69000 * kShape.patches] = 0;
  CHECK(gallery.add(bad).front() == 2);
}

void threads_search_while_another_adds_and_removes() {
  Data kept(1000, 0);
  std::fill(kept.visible.begin(), kept.visible.end(), 1);
  Gallery gallery(kShape);
  gallery.add(kept);
  std::atomic<bool> done{false};
  const auto search = [&] {
    Signatures first = kept;
    first.count = 1;
    do {
      CHECK(gallery.search(first, 1).at(0).at(0).id == 0);
    } while (!done);
  };
  std::thread searchers[] = {std::thread(search), std::thread(search)};
  const Data passing(1500, 1);
  for (int i = 0; i < 20; ++i) CHECK(gallery.remove(gallery.add(passing)) == passing.count);
  done = true;
  for (std::thread& searcher : searchers) searcher.join();
}

}  // namespace

int main() {
  searches_are_exact_before_and_after_removals();
  bad_arguments_are_refused_and_change_nothing();
  threads_search_while_another_adds_and_removes();
  std::puts("The C++ interface passed its tests");
}
