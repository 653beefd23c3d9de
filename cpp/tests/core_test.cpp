// Holds every level that this CPU can run to plain float64 loops. It needs no Python, so it runs
// under sanitizers and emulators. Its arguments name levels that must be among them.
#include <cmath>
#include <cstdio>
#include <filesystem>
#include <fstream>
#include <random>
#include <set>
#include <string>

#include "kernels/vlad.h"
#include "networks/separable.h"
#include "runtime/quota.h"
#include "search/checksum.h"
#include "search/encode.h"
#include "search/search.h"
#include "search/verifier.h"

using namespace facesig;

namespace {

std::mt19937 engine(0);
int passed = 0, failed = 0;

void expect(bool ok, const std::string& what) {
  ++(ok ? passed : failed);
  if (!ok) std::printf("FAILED: %s\n", what.c_str());
}

bool close(double got, double wanted, double tolerance) {
  return got == wanted || std::abs(got - wanted) <= tolerance * std::max(1.0, std::abs(wanted));
}

template <class T>
std::vector<T> uniform(size_t count, double low = -1, double high = 1) {
  std::vector<T> values(count);
  for (T& value : values) value = T(low + (high - low) * engine() / engine.max());
  return values;
}

template <class T, class Term>
double sum(const T* x, const T* y, size_t count, Term term) {
  double total = 0;
  for (size_t i = 0; i < count; ++i) total += term(double(x[i]), double(y[i]), i);
  return total;
}

double cosine(const float* x, const float* y, size_t count, const double* weights) {
  const auto product = [=](double a, double b, size_t i) {
    return a * b * (weights ? weights[i] : 1);
  };
  return sum(x, y, count, product) /
         std::sqrt(sum(x, x, count, product) * sum(y, y, count, product));
}

struct Faces {
  Faces(const Layout& layout, size_t count, bool alike)
      : features(uniform<float>(count * layout.length)),
        attributes(uniform<float>(count * layout.attributes)),
        visible(uniform<uint8_t>(count * layout.patches, layout.patches > 1 ? 0 : 1, 4)),
        batch{count, features.data(), visible.data(), attributes.data()} {
    for (size_t i = layout.numbers; alike && i < features.size(); ++i) {
      if (i % layout.length >= layout.numbers)
        features[i] = features[i - layout.numbers] + features[i] / 8;
    }
  }
  std::vector<float> features, attributes;
  std::vector<uint8_t> visible;
  Batch batch;
};

double true_score(const Layout& layout, const Faces& a, size_t p, const Faces& b, size_t r,
                  const Matching& matching) {
  const float *x = &a.features[p * layout.length], *y = &b.features[r * layout.length];
  if (layout.metric == Metric::l2)
    return -sum(x, y, layout.length, [](double u, double v, size_t) { return (u - v) * (u - v); });
  if (layout.metric == Metric::inner_product)
    return sum(x, y, layout.length, [](double u, double v, size_t) { return u * v; });
  double total = 0, shared = 0;
  for (size_t j = 0; j < layout.patches; ++j) {
    if (!a.visible[p * layout.patches + j] || !b.visible[r * layout.patches + j]) continue;
    total += cosine(x + j * layout.numbers, y + j * layout.numbers, layout.numbers, nullptr),
        ++shared;
  }
  if (!shared) return -HUGE_VAL;
  if (!layout.attributes) return total / shared;
  const size_t n = layout.attributes;
  const double* weights = matching.weights.values ? matching.weights.values + p * n : nullptr;
  return total / shared +
         matching.attribute_weight * cosine(&a.attributes[p * n], &b.attributes[r * n], n, weights);
}

// Scores are right, and search gives the best of them bit for bit.
void test_search(const Context& context, const Layout& layout, size_t size, bool weighted,
                 size_t k = 3, size_t count = 9, bool alike = false) {
  const std::string name = std::string(context.level->name) + " search of " +
                           std::to_string(layout.patches) + " x " + std::to_string(layout.numbers);
  const Faces probes(layout, count, alike), rows(layout, size, alike);
  const std::vector<double> weights = uniform<double>(count * layout.attributes, 0.1, 1);
  const Matching matching{layout.attributes ? 0.1f : 0,
                          weighted ? Weights{weights.data(), true} : Weights{}};
  std::vector<float> scores(count * size);
  score_matrix(context, layout, probes.batch, rows.batch, matching, scores.data());
  bool right = true;
  for (size_t i = 0; i < scores.size(); i += 7)
    right &= close(scores[i], true_score(layout, probes, i / size, rows, i % size, matching), 1e-5);
  expect(right, name + ": scores");

  const size_t room = round_up(size, kBlockRows);
  std::vector<float> vectors(size * layout.length), attributes(size * layout.attributes);
  std::vector<uint64_t> masks(size);
  std::vector<uint8_t> coarse(room / kGroupRows * layout.coarse_bytes),
      fine(room / kGroupRows * layout.fine_bytes);
  encode(context, layout, rows.batch,
         {vectors.data(), attributes.data(), masks.data(), coarse.data(), fine.data()}, 0);
  Table table{layout,
              room,
              {{vectors.data(), attributes.data(), masks.data(), coarse.data(), fine.data()}},
              size,
              nullptr,
              nullptr};
  std::vector<uint8_t> sketch(room / kGroupRows * sketch_layout(layout).coarse_bytes);
  if (alike) {
    encode_sketch(context, layout, table.segments[0], sketch.data(), 0, size);
    table.sketches = {sketch.data()};
  }
  std::vector<int64_t> sevenths;
  std::vector<int32_t> people(size);
  for (size_t r = 0; r < size; r += 7) sevenths.push_back(int64_t(r));
  for (size_t r = 0; r < size; ++r) people[r] = int32_t(r % (size / 9));

  for (const size_t some : {size_t{1}, size_t{2}, size_t{4}, count}) {
    for (const bool filtered : {false, true}) {
      Batch batch = probes.batch;
      batch.count = some;
      Query query{k};
      if (filtered) query.only = Slots{sevenths.data(), sevenths.size()};
      if (filtered && layout.metric == Metric::cosine) query.people = people.data();
      std::vector<std::vector<Hit>> found(some);
      const size_t scored = search(context, table, batch, matching, query,
                                   [&](size_t p, std::vector<Hit>& hits) { found[p] = hits; });
      bool exact = true;
      for (size_t p = 0; p < some; ++p) {
        std::vector<std::pair<float, int64_t>> ranked, wanted, got;
        for (size_t r = 0; r < size; r += filtered ? 7 : 1) {
          if (std::isfinite(scores[p * size + r])) ranked.emplace_back(-scores[p * size + r], r);
        }
        std::sort(ranked.begin(), ranked.end());
        std::set<int32_t> seen;
        for (size_t i = 0; i < ranked.size() && wanted.size() < k; ++i) {
          if (!query.people || seen.insert(people[size_t(ranked[i].second)]).second)
            wanted.push_back(ranked[i]);
        }
        for (const Hit& hit : found[p]) got.emplace_back(-hit.score, hit.id);
        exact &= got == wanted;
      }
      expect(exact, name + ": hits");
      if (size > 5000) expect(scored < some * size / 4, name + ": pruning");
    }
  }
}

// A search at a threshold, as of a gallery on disk: three-bit codes, checksums, and then damage.
void test_stored_search(const Context& context, size_t numbers) {
  const std::string name = std::string(context.level->name) + " stored search";
  const Layout layout(1, numbers, 0), small = sketch_layout(layout);
  const size_t size = 1500, room = round_up(size, kBlockRows), groups = room / kGroupRows;
  const Faces rows(layout, size, false);
  std::vector<float> vectors(size * numbers), scores(4 * size);
  std::vector<uint64_t> masks(size);
  std::vector<int64_t> ids(size);
  std::vector<uint8_t> coarse(groups * layout.coarse_bytes), fine(groups * layout.fine_bytes),
      sketch(groups * small.coarse_bytes);
  encode(context, layout, rows.batch,
         {vectors.data(), nullptr, masks.data(), coarse.data(), fine.data()}, 0);
  const Segment segment{vectors.data(), nullptr, masks.data(), coarse.data(), fine.data()};
  encode_sketch(context, layout, segment, sketch.data(), 0, size);

  std::vector<uint32_t> sums(3 * size);
  for (size_t r = 0; r < size; ++r) {
    std::string row, codes, sketched;
    const auto append = [](std::string& to, const void* from, size_t bytes) {
      to.append(static_cast<const char*>(from), bytes);
    };
    const auto lane = [&](std::string& to, const std::vector<uint8_t>& all) {
      for (size_t bytes = all.size() / groups, at = 0; at < bytes; at += kLine)
        append(to, &all[r / kGroupRows * bytes + at + r % kGroupRows * 4], 4);
    };
    ids[r] = int64_t(r);
    append(row, &ids[r], 8), append(row, &masks[r], 8);
    append(row, &vectors[r * numbers], 4 * numbers);
    lane(codes, coarse), lane(codes, fine), lane(sketched, sketch);
    size_t at = 3 * r;
    for (const std::string& part : {row, codes, sketched})
      sums[at++] = crc32(part.data(), part.size());
  }

  Batch probes = rows.batch;
  probes.count = 4;
  score_matrix(context, layout, probes, rows.batch, {}, scores.data());
  const auto is_exact = [&](size_t count, float floor) {
    const auto column = [&](size_t i) {
      return Checksums{reinterpret_cast<const uint8_t*>(&sums[i]), 12};
    };
    Verifier verifier(size, column(0), column(1), column(2));
    const Table table{layout,     room,    {segment},       size,
                      ids.data(), nullptr, {sketch.data()}, &verifier};
    std::atomic<bool> exact{true};
    probes.count = count;
    search(context, table, probes, {}, {Query().k, floor}, [&](size_t p, std::vector<Hit>& hits) {
      const float* const own = &scores[p * size];
      if (ptrdiff_t(hits.size()) !=
          std::count_if(own, own + size, [&](float s) { return s >= floor; }))
        exact = false;
    });
    return bool(exact);
  };
  for (size_t count = 1; count <= 4; ++count)
    expect(is_exact(count, 0.5f) && is_exact(count, scores[0]), name + ": hits");
  sketch[3] ^= 0x80, coarse[3] ^= 0x80;  // the sign of the first row's scales
  expect(is_exact(1, 0.5f) && is_exact(1, 0.25f), name + ": damaged codes");
  vectors[0] = -vectors[0];
  try {
    is_exact(1, 0.5f);
    expect(false, name + ": a damaged vector");
  } catch (const DamagedRow&) {
    ++passed;
  }
}

// Every task is done once, and no two threads share a number, whatever the sizes of the teams.
void test_threads(const Context& context) {
  const int usual = thread_count();
  bool right = true;
  for (size_t round = 0; round < 300; ++round) {
    set_thread_count(int(2 + round / 100 * 3));
    std::vector<std::atomic<int>> done(round + 1), joined(8);
    parallel(context, done.size(), 1e6 * double(round % 11), [&](Tasks& tasks) {
      ++joined.at(tasks.join());
      for (size_t task; tasks.next_of(tasks.join(), task);) ++done[task];
    });
    for (const auto& count : done) right &= count == 1;
    for (const auto& count : joined) right &= count <= 1;
  }
  set_thread_count(usual);
  expect(right, "threads");
}

template <class T>
double true_kernel(GramSettings s, const T* x, const T* y, size_t d) {
  const auto product = [](double a, double b, size_t) { return a * b; };
  const double chi2 =
      sum(x, y, d, [](double a, double b, size_t) { return (a - b) * (a - b) / (a + b); });
  const double dot = sum(x, y, d, product);
  switch (s.kernel) {
    case GramKernel::linear:
      return dot;
    case GramKernel::poly:
      return std::pow(s.gamma * dot + s.coef0, s.degree);
    case GramKernel::sigmoid:
      return std::tanh(s.gamma * dot + s.coef0);
    case GramKernel::cosine:
      return dot / std::sqrt(sum(x, x, d, product) * sum(y, y, d, product));
    case GramKernel::chi2:
      return std::exp(-s.gamma * chi2);
    case GramKernel::additive_chi2:
      return -chi2;
    case GramKernel::rbf:
      return std::exp(-s.gamma *
                      sum(x, y, d, [](double a, double b, size_t) { return (a - b) * (a - b); }));
    case GramKernel::laplacian:
      return std::exp(-s.gamma *
                      sum(x, y, d, [](double a, double b, size_t) { return std::abs(a - b); }));
  }
  return NAN;
}

template <class T>
void test_gram(const Context& context, size_t n, size_t d, double tolerance) {
  const std::vector<T> x = uniform<T>(n * d, 0.01, 1);
  for (int kernel = 0; kernel <= int(GramKernel::cosine); ++kernel) {
    for (const size_t columns : {n, n / 3}) {
      const GramSettings settings{GramKernel(kernel), 1.0 / double(d), 3, -0.2};
      std::vector<T> out(n * columns);
      gram<T>(context, settings, d, {x.data(), n}, {x.data(), columns}, out.data());
      bool right = true;
      for (size_t i = 0; i < out.size(); i += 11)
        right &= close(out[i], true_kernel(settings, &x[i / columns * d], &x[i % columns * d], d),
                       tolerance);
      expect(right, std::string(context.level->name) + " gram kernel " + std::to_string(kernel));
    }
  }
}

template <class T>
void test_vlad(const Context& context, size_t count, size_t words, size_t d, double tolerance) {
  const std::vector<T> x = uniform<T>(count * d), centres = uniform<T>(words * d);
  std::vector<double> wanted(words * d);
  for (size_t i = 0; i < count; ++i) {
    std::pair<double, size_t> nearest{HUGE_VAL, 0};
    for (size_t w = 0; w < words; ++w) {
      nearest =
          std::min(nearest, {sum(&x[i * d], &centres[w * d], d,
                                 [](double a, double b, size_t) { return (a - b) * (a - b); }),
                             w});
    }
    for (size_t j = 0; j < d; ++j)
      wanted[nearest.second * d + j] += double(x[i * d + j]) - centres[nearest.second * d + j];
  }
  const double norm = sum(wanted.data(), wanted.data(), wanted.size(),
                          [](double a, double, size_t) { return std::abs(a); });
  std::vector<T> out(2 * words * d, 1);
  vlad<T>(context, d, {{x.data(), count}, {nullptr, 0}}, {centres.data(), words}, 0.5, out.data());
  bool right = true;
  for (size_t i = 0; i < wanted.size(); ++i) {
    right &=
        close(out[i], std::copysign(std::sqrt(std::abs(wanted[i]) / norm), wanted[i]), tolerance) &&
        out[wanted.size() + i] == 0;
  }
  expect(right, std::string(context.level->name) + " vlad");
}

struct RandomLayer {
  RandomLayer(size_t outputs, size_t inputs, size_t side)
      : inputs(inputs),
        side(side),
        weights(uniform<float>(outputs * inputs * side * side, -0.3, 0.3)),
        bias(uniform<float>(outputs)),
        slope(uniform<float>(outputs)),
        given{outputs, weights.data(), bias.data(), slope.data()} {}

  // With one input, it is depthwise.
  std::vector<float> operator()(const std::vector<float>& map, MapShape in, size_t stride) const {
    std::vector<float> out;
    for (size_t y = 0; y < in.height; y += stride) {
      for (size_t x = 0; x < in.width; x += stride) {
        for (size_t c = 0, at = 0; c < given.outputs; ++c) {
          double total = bias[c];
          for (size_t i = 0; i < inputs * side * side; ++i, ++at) {
            const size_t row = y + i / side % side - side / 2, column = x + i % side - side / 2;
            const size_t channel = inputs == 1 ? c : i / (side * side);
            if (row < in.height && column < in.width)
              total += weights[at] * map[(row * in.width + column) * in.channels + channel];
          }
          out.push_back(float(total < 0 ? total * slope[c] : total));
        }
      }
    }
    return out;
  }

  size_t inputs, side;
  std::vector<float> weights, bias, slope;
  Convolution given;
};

void test_network(const Level& level, size_t height, size_t width, size_t stride) {
  const RandomLayer stem(32, 3, 3), depthwise(32, 1, 3), pointwise(64, 32, 1);
  SeparableNetwork network({height, width, 3}, stem.given);
  network.add_block(depthwise.given, stride, pointwise.given);
  const std::vector<MapShape> shapes = network.shapes();
  std::vector<float> identity(64 * 64);
  for (size_t c = 0; c < 64; ++c) identity[65 * c] = 1;
  network.add_cells(std::vector<const float*>(size_of(shapes[2]) / 64, identity.data()), 64);
  const std::vector<float> image = uniform<float>(size_of(shapes[0]));
  const std::vector<float> wanted =
      pointwise(depthwise(stem(image, shapes[0], 1), shapes[1], stride),
                {shapes[2].height, shapes[2].width, 32}, 1);
  std::vector<float> got(wanted.size());
  float* const maps[] = {nullptr, nullptr, got.data()};
  std::vector<float> planes(image.size());
  for (size_t i = 0; i < image.size(); ++i) planes[i % 3 * height * width + i / 3] = image[i];
  network.run(level, planes.data(), maps);
  expect(std::equal(got.begin(), got.end(), wanted.begin(),
                    [](float a, float b) { return close(a, b, 0.06); }),
         "a separable network");
}

// Under the sanitizers, this shows that no read passes the image's last byte.
void test_window(const Level& level) {
  const std::vector<uint8_t> pixels{10, 20, 30, 50, 60, 70};
  const float back[] = {0.5f, 0, -0.5f, 0, 1, 0}, wanted[] = {5, 10, 30, 50, 25, 0};
  std::vector<float> got(3 * 6);
  level.network.cut_window({pixels.data(), 1, 2, back, 1, false}, 1, 6, got.data());
  expect(std::equal(wanted, wanted + 6, got.begin()) && got[14] == 50, "a window");
}

void test_quota() {
  const auto root = std::filesystem::temp_directory_path() /
                    ("facesig-" + std::to_string(std::random_device()()));
  const auto write = [&](const char* file, const char* text) {
    std::filesystem::create_directories((root / file).parent_path());
    std::ofstream(root / file) << text;
    return cpu_quota((root / "groups").string(), root.string());
  };
  expect(write("groups", "0::/pod/box\n") == INT_MAX, "no quota");
  expect(write("pod/box/cpu.max", "max 100000\n") == INT_MAX, "an unlimited quota");
  expect(write("pod/cpu.max", "250000 100000\n") == 3, "a parent's quota");
  write("groups", "4:cpu,cpuacct:/docker/box\n3:cpuset:/\n");
  write("cpu/cpu.cfs_period_us", "100000\n");
  expect(write("cpu/cpu.cfs_quota_us", "-1\n") == INT_MAX, "an unlimited version 1 quota");
  expect(write("cpu/cpu.cfs_quota_us", "50000\n") == 1, "a version 1 quota");
  std::filesystem::remove_all(root);
}

}  // namespace

int main(int argc, char** argv) {
  for (int i = 1; i < argc; ++i) find_level(argv[i]);
  test_quota();
  test_threads({});
  expect(crc32("123456789", 9) == 0xcbf43926, "CRC-32's check value");
  for (const Level* level : usable_levels()) {
    std::printf("level %s\n", level->name);
    test_window(*level);
    const Context context{level, nullptr};
    for (size_t d = 1; d <= 33; ++d)
      test_search(context, Layout(1 + 2 * (d - 1) % 64, d, d), 70, d % 2);
    test_search(context, Layout(64, 19, 100), 1100, false);
    test_search(context, Layout(5, 13, 7), 12001, false);
    test_search(context, Layout(2, 32, 40), 6001, true);
    test_search(context, Layout(6, 24, 3), 3001, false, 1, 33, true);
    test_search(context, Layout(1, 17, 0), 4001, false, 150);
    test_search(context, Layout(1, 530, 0), 2001, false);
    test_search(context, Layout(1, 45, 0, Metric::inner_product), 6001, false);
    test_search(context, Layout(1, 45, 0, Metric::l2), 6001, false);
    test_stored_search(context, 131);
    test_stored_search(context, 512);
    test_network(*level, 5, 43, 1);
    test_network(*level, 13, 30, 2);
    for (const auto& [n, d] : {std::pair<size_t, size_t>{7, 1}, {40, 131}, {203, 9}}) {
      test_gram<float>(context, n, d, 1e-5);
      test_gram<double>(context, n, d, 1e-13);
      test_vlad<float>(context, n, n / 3, d, 1e-5);
      test_vlad<double>(context, n, n / 3, d, 1e-12);
    }
  }
  std::printf("%d passed, %d failed\n", passed, failed);
  return failed != 0;
}
