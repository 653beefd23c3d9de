// Bindings of the kernels that take plain arrays.
#include "bindings/common.h"
#include "kernels/distances.h"
#include "kernels/gram.h"
#include "kernels/vlad.h"

namespace facesig::bindings {
namespace {

py::array scores(const Layout& layout, const py::tuple& left, const py::tuple& right, float weight,
                 const py::object& weights, bool paired) {
  const Batch probes = batch_of(layout, left, "probes"), rows = batch_of(layout, right, "gallery");
  const Matching matching = matching_of(layout, probes, weight, weights);
  if ((weight > 0 && !rows.attributes) || (paired && probes.count != rows.count))
    throw py::value_error("the two sides do not agree");
  py::array_t<float> out(paired ? std::vector{rows.count} : std::vector{probes.count, rows.count});
  float* data = out.mutable_data();
  without_gil([&](const Context& context) {
    (paired ? score_pairs : score_matrix)(context, layout, probes, rows, matching, data);
  });
  return std::move(out);
}

template <class T>
Rows<T> rows_of(py::handle array, size_t numbers) {
  const size_t count = py::len(array);
  if (numbers == 0) throw py::value_error("rows need at least one number");
  return {data_of<T>(array, count * numbers), count};
}

void normalise(py::array array) {
  const size_t numbers = size_t(array.shape(1)), count = rows_of<float>(array, numbers).count;
  float* data = static_cast<float*>(array.mutable_data());
  without_gil([&](const Context& context) { normalise_rows(context, numbers, data, count); });
}

py::array attribute_matrix(const py::array& left, const py::array& right, const py::object& given) {
  const size_t attributes = size_t(left.shape(1));
  const Rows<float> probes = rows_of<float>(left, attributes),
                    rows = rows_of<float>(right, attributes);
  const Weights weights = weights_of(given, probes.count, attributes);
  py::array_t<float> out({probes.count, rows.count});
  float* data = out.mutable_data();
  without_gil([&](const Context& context) {
    attribute_cosine(context, attributes, probes.data, probes.count, rows.data, rows.count, weights,
                     data);
  });
  return std::move(out);
}

template <class T>
py::array distance_vector(const py::array& many, const py::array& single) {
  const size_t numbers = size_t(single.size());
  const Rows<T> rows = rows_of<T>(many, numbers);
  const T* one = data_of<T>(single, numbers);
  py::array_t<T> out(static_cast<py::ssize_t>(rows.count));
  T* data = out.mutable_data();
  without_gil([&](const Context& context) { distances(context, numbers, rows, one, data); });
  return std::move(out);
}

template <class T>
py::array gram_matrix(const py::array& left, const py::array& right, GramSettings settings) {
  const size_t numbers = size_t(left.shape(1));
  const Rows<T> x = rows_of<T>(left, numbers), y = rows_of<T>(right, numbers);
  py::array_t<T> out({x.count, y.count});
  T* data = out.mutable_data();
  without_gil([&](const Context& context) { gram(context, settings, numbers, x, y, data); });
  return std::move(out);
}

template <class T>
py::array vlad_matrix(const std::vector<py::array>& arrays, const py::array& centres,
                      double power) {
  const size_t numbers = size_t(centres.shape(1));
  const Rows<T> codebook = rows_of<T>(centres, numbers);
  if (codebook.count == 0) throw py::value_error("the codebook has no word");
  std::vector<Rows<T>> sets;
  for (const py::array& array : arrays) sets.push_back(rows_of<T>(array, numbers));
  py::array_t<T> out({sets.size(), codebook.count * numbers});
  T* data = out.mutable_data();
  without_gil([&](const Context& context) { vlad(context, numbers, sets, codebook, power, data); });
  return std::move(out);
}

}  // namespace

void bind_kernels(py::module_& module) {
  py::enum_<GramKernel>(module, "GramKernel")
      .value("linear", GramKernel::linear)
      .value("poly", GramKernel::poly)
      .value("rbf", GramKernel::rbf)
      .value("laplacian", GramKernel::laplacian)
      .value("sigmoid", GramKernel::sigmoid)
      .value("chi2", GramKernel::chi2)
      .value("additive_chi2", GramKernel::additive_chi2)
      .value("cosine", GramKernel::cosine);

  module.def("scores", &scores, "layout"_a, "probes"_a, "rows"_a, "attribute_weight"_a, "weights"_a,
             "paired"_a);
  module.def(
      "distances",
      [](const py::array& rows, const py::array& one) {
        return (rows.itemsize() == 4 ? distance_vector<float> : distance_vector<double>)(rows, one);
      },
      "rows"_a, "one"_a);
  module.def("normalise", &normalise, "rows"_a);
  module.def("attribute_cosine", &attribute_matrix, "probes"_a, "rows"_a, "weights"_a);
  module.def(
      "gram",
      [](const py::array& x, const py::array& y, GramKernel kernel, double gamma, double degree,
         double coef0) {
        return (x.itemsize() == 4 ? gram_matrix<float>
                                  : gram_matrix<double>)(x, y, {kernel, gamma, degree, coef0});
      },
      "x"_a, "y"_a, "kernel"_a, "gamma"_a, "degree"_a, "coef0"_a);
  module.def(
      "vlad",
      [](const std::vector<py::array>& sets, const py::array& codebook, double power) {
        return (codebook.itemsize() == 4 ? vlad_matrix<float> : vlad_matrix<double>)(sets, codebook,
                                                                                     power);
      },
      "sets"_a, "codebook"_a, "power"_a);
}

}  // namespace facesig::bindings
