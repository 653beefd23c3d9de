// The public C++ interface: it checks arguments, takes locks and calls the search.
#include "facesig/facesig.h"

#include <cmath>
#include <mutex>
#include <numeric>
#include <shared_mutex>

#include "api/entries.h"

namespace facesig {
namespace {

constexpr size_t kMaxNumbers = size_t{1} << 20;

void require(bool condition, const char* message) {
  if (!condition) throw std::invalid_argument(message);
}

Layout layout_of(Shape shape) {
  const Layout layout(shape.patches, shape.numbers, shape.attributes);
  require(shape.numbers <= kMaxNumbers / shape.patches && shape.attributes <= kMaxNumbers,
          "a signature may have at most 1,048,576 numbers");
  return layout;
}

Batch batch_of(const Layout& layout, Signatures given, bool needs_attributes, const char* name) {
  require(given.features || !given.count, "features must not be null");
  require(given.attributes || !given.count || !needs_attributes,
          "the shape has attributes, so these signatures need them too");
  require(!given.attributes || layout.attributes,
          "these signatures have attributes, but the shape has none");
  return {given.count, given.features, given.visible, given.attributes, name};
}

Matching matching_of(const Layout& layout, const Matcher& matcher) {
  const auto sound = [](double weight) { return std::isfinite(weight) && weight >= 0; };
  const std::vector<double>& weights = matcher.per_attribute;
  require(sound(matcher.attribute_weight) && std::all_of(weights.begin(), weights.end(), sound),
          "weights must be finite and not negative");
  if (!layout.attributes) return {};
  require(weights.empty() || weights.size() == layout.attributes,
          "per_attribute must be empty, or have one weight an attribute");
  return {matcher.attribute_weight, {weights.empty() ? nullptr : weights.data(), false}};
}

// The core finds these too, but it is given a segment at a time, so it would name the wrong row.
void check_finite(const Layout& layout, const Batch& batch) {
  const auto finite = [](const float* values, size_t count) {
    return std::all_of(values, values + count, [](float value) { return std::isfinite(value); });
  };
  for (size_t row = 0; row < batch.count; ++row) {
    for (size_t i = row * layout.patches; i < (row + 1) * layout.patches; ++i) {
      if (batch.visible && !batch.visible[i]) continue;
      if (!finite(batch.features + i * layout.numbers, layout.numbers))
        throw_not_finite(batch.name, row, " in a visible patch");
    }
    if (!finite(batch.attributes + row * layout.attributes, layout.attributes))
      throw_not_finite(batch.name, row, " in its attributes");
  }
}

}  // namespace

struct Gallery::State {
  explicit State(Shape shape) : shape(shape), layout(layout_of(shape)), entries(layout) {}

  // Readers and writers queue at one mutex first, so that steady searches can't starve a writer.
  template <template <class> class Lock>
  Lock<std::shared_mutex> enter() {
    const std::lock_guard turn(door);
    return Lock<std::shared_mutex>(mutex);
  }

  std::vector<Matches> find(Signatures probes, Query query, const Matcher& matcher) {
    const Matching matching = matching_of(layout, matcher);
    const Batch batch = batch_of(layout, probes, matching.attribute_weight > 0, "probes");
    std::vector<Matches> found(batch.count);
    const auto lock = enter<std::shared_lock>();
    facesig::search({}, entries.table(), batch, matching, query,
                    [&](size_t probe, std::vector<Hit>& hits) {
                      found[probe].reserve(hits.size());
                      for (const Hit& hit : hits) found[probe].push_back({hit.id, hit.score});
                    });
    return found;
  }

  const Shape shape;
  const Layout layout;
  std::mutex door;
  std::shared_mutex mutex;
  api::Entries entries;
  int64_t next_id = 0;
};

Gallery::Gallery(Shape shape) : state_(std::make_unique<State>(shape)) {}
Gallery::Gallery(Gallery&&) noexcept = default;
Gallery& Gallery::operator=(Gallery&&) noexcept = default;
Gallery::~Gallery() = default;

Shape Gallery::shape() const { return state_->shape; }

size_t Gallery::size() const {
  const auto lock = state_->enter<std::shared_lock>();
  return state_->entries.size();
}

std::vector<int64_t> Gallery::add(Signatures signatures) {
  const Layout& layout = state_->layout;
  const Batch batch = batch_of(layout, signatures, layout.attributes > 0, "signatures");
  std::vector<int64_t> ids(batch.count);
  const auto lock = state_->enter<std::unique_lock>();
  std::iota(ids.begin(), ids.end(), state_->next_id);
  try {
    state_->entries.append(batch, ids.data());
  } catch (const std::invalid_argument&) {
    check_finite(layout, batch);
    throw;
  }
  state_->next_id += int64_t(batch.count);
  return ids;
}

size_t Gallery::remove(const std::vector<int64_t>& ids) {
  const auto lock = state_->enter<std::unique_lock>();
  api::Entries& entries = state_->entries;
  size_t removed = 0;
  for (const int64_t id : ids) removed += entries.remove(id);
  if (entries.mostly_dead()) entries = entries.packed();
  return removed;
}

std::vector<Matches> Gallery::search(Signatures probes, size_t k, const Matcher& matcher) const {
  require(k > 0, "k must be at least 1");
  Query query;
  query.k = k;
  return state_->find(probes, query, matcher);
}

std::vector<Matches> Gallery::range_search(Signatures probes, float threshold,
                                           const Matcher& matcher) const {
  require(!std::isnan(threshold), "the threshold must not be NaN");
  Query query;
  query.floor = std::max(threshold, query.floor);
  return state_->find(probes, query, matcher);
}

std::vector<float> scores(Shape shape, Signatures probes, Signatures others,
                          const Matcher& matcher) {
  const Layout layout = layout_of(shape);
  const Matching matching = matching_of(layout, matcher);
  const bool weighted = matching.attribute_weight > 0;
  const Batch left = batch_of(layout, probes, weighted, "probes");
  const Batch right = batch_of(layout, others, weighted, "others");
  std::vector<float> out(left.count * right.count);
  score_matrix({}, layout, left, right, matching, out.data());
  return out;
}

Runtime runtime() { return {default_level().name, thread_count()}; }

}  // namespace facesig
