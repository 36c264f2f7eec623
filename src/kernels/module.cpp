// Python's view of the kernels: picks a vector width, checks every shape and index, releases the GIL.
#include <nanobind/stl/optional.h>

#include "array_cells.h"
#include "binding.h"
#include "solve.h"

#if defined(BETAHAT_X86)
#include <cpuid.h>
#endif

using namespace betahat;

namespace {

// The widths that this processor runs, widest first.
std::vector<std::pair<std::string, const Kernels*>> supported() {
  std::vector<std::pair<std::string, const Kernels*>> found;
#if defined(BETAHAT_X86)
  unsigned a, b, c = 0, d, saved = 0, extended = 0;
  __get_cpuid(1, &a, &b, &c, &d);
  bool fma = c & bit_FMA;
  if (c & bit_OSXSAVE) __asm__("xgetbv" : "=a"(saved), "=d"(d) : "c"(0));  // the registers that the system saves
  __get_cpuid_count(7, 0, &a, &extended, &c, &d);
  unsigned wide = bit_AVX512F | bit_AVX512DQ | bit_AVX512BW | bit_AVX512VL;
  if ((saved & 0xE6) == 0xE6 && (extended & wide) == wide) found.emplace_back("avx512", &avx512);
  if ((saved & 6) == 6 && fma && (extended & bit_AVX2)) found.emplace_back("avx2", &avx2);
#elif defined(BETAHAT_ARM)
  found.emplace_back("neon", &neon);
#endif
  found.emplace_back("portable", &portable);
  return found;
}

template <class T>
using Tables = std::vector<std::tuple<Array<const std::int32_t>, Array<T, 2>, Size>>;

// Each has a code for every row of a block, and room for `width` values in whole quads.
template <class T>
std::vector<Table> tables(const Tables<T>& given, Size rows, Size width, Size inputs) {
  std::vector<Table> found;
  for (auto& [codes, values, by] : given) {
    require(Size(values.shape(1)) == (width + QUAD - 1) / QUAD * QUAD && within(by + 1, inputs + 1));
    found.push_back({{sized(codes, rows), Size(values.shape(0))}, const_cast<double*>(values.data()), Size(values.shape(1)), by});
  }
  return found;
}

// Keeps a block's arrays alive while the kernels read it.
struct Block {
  using Stretch = std::pair<nb::object, Size>;  // Chunks, and the row at which the block starts in them
  std::vector<std::variant<Strided, Stretch>> arrays;
  std::vector<std::pair<Array<const std::int32_t>, Size>> coded;
  Tables<const double> effects;
  std::vector<Table> layers;
  std::vector<std::vector<Run>> runs;
  std::vector<Input> inputs;
  std::vector<Factor> factors;
  std::vector<Size> operands;
  std::vector<Product> products;
  std::vector<Slot> slots;
  Rows rows;

  Block(Size size, decltype(arrays) numbers, Size watched, decltype(coded) codes,
        const std::vector<std::pair<Size, Size>>& lows, const std::vector<std::vector<Size>>& columns, Size dense,
        const std::vector<std::pair<Size, Size>>& splits, Size weight, decltype(effects) fixed)
      : arrays(std::move(numbers)), coded(std::move(codes)), effects(std::move(fixed)), layers(tables(effects, size, dense - 1, arrays.size())) {
    Size n_inputs = arrays.size(), width = dense;
    for (auto& input : arrays)
      if (auto* array = std::get_if<Strided>(&input))
        runs.push_back({{0, size, reinterpret_cast<const char*>(sized(*array, size)), 8 * array->stride(0), nullptr, 0}});
      else
        runs.push_back(float_runs(nb::cast<const Chunks&>(std::get<Stretch>(input).first), std::get<Stretch>(input).second, size));
    for (auto& own : runs) inputs.push_back({own.data(), -1});
    for (auto [high, low] : lows) require(within(high, n_inputs) && within(low, n_inputs)), inputs[high].low = low;
    for (auto& [array, cells] : coded) factors.push_back({sized(array, size), cells});
    for (auto& parts : columns) {
      for (Size part : parts) require(within(part, n_inputs)), operands.push_back(part);
      products.push_back({Size(operands.size() - parts.size()), Size(operands.size())});
    }
    for (auto [factor, column] : splits) {
      require(within(factor, factors.size()) && within(column, products.size()));
      slots.push_back({factor, column, width});
      width += factors[factor].cells;
    }
    require(within(watched, n_inputs + 1) && within(weight + 1, n_inputs + 1) && within(dense - 1, products.size()));
    rows = {size, inputs.data(), n_inputs, watched, factors.data(), Size(factors.size()), operands.data(),
            products.data(), Size(products.size()), dense, slots.data(), Size(slots.size()), width, weight,
            layers.data(), Size(layers.size())};
  }

  RowMask seen(Array<bool>& keep, Array<Size>& dropped, Array<double, 2>& ranges) const {
    return {sized(keep, rows.size), sized(dropped, rows.watched_inputs + rows.n_factors + 1),
            sized(ranges, 2 * rows.n_inputs), 0, 0};
  }
};

Entries entries(const Array<const Size>& rows, const Array<const Size>& columns, const Array<const double, 2>& values,
                Size n_rows, Size n_columns) {
  Size count = rows.size();
  Entries m{rows.data(), sized(columns, count), sized(values, 2 * count), values.data() + count, count};
  for (Size e = 0; e < count; e++) require(within(m.rows[e], n_rows) && within(m.columns[e], n_columns));
  return m;
}

// Python's `Sparse`: its height, and the rows, columns and values of its entries.
using Sparse = std::tuple<Size, Array<const Size>, Array<const Size>, Array<const double, 2>>;

Entries entries(const Sparse& given, Size n_rows, Size n_columns) {
  require(std::get<0>(given) == n_rows);
  return entries(std::get<1>(given), std::get<2>(given), std::get<3>(given), n_rows, n_columns);
}

Gram gram(const Array<const double, 3>& sums, const Array<const double>& origin, const Array<const Size>& exponent) {
  Matrix m = matrix(sums);
  require(m.rows == m.columns && m.rows > 0);
  return {m, sized(origin, m.rows), sized(exponent, m.rows)};
}

template <class T>
Matrix shaped(const Array<T, 3>& array, Size rows, Size columns) {
  Matrix m = matrix(array);
  require(m.rows == rows && m.columns == columns);
  return m;
}

// `facts` has a row each for precision, rounding and of_factor.
Regressions regressions(Size columns, bool intercept, const Array<const double, 2>& facts) {
  Size size = facts.shape(1), responses = size - columns - !intercept;
  require(columns >= intercept && responses > 0);
  return {columns, responses, intercept, sized(facts, 3 * size), facts.data() + size, facts.data() + 2 * size};
}

Matrix results(const Array<double, 2>& out, const Regressions& model, Size count) {
  Size figures = FIGURES + 2 * model.columns;
  return {sized(out, figures * count), nullptr, figures, count};
}

// The runs follow each other, from the block's first row to its last.
const Size* runs(const Array<const Size>& starts, Size count, const Block& block) {
  const Size* start = sized(starts, count + 1);
  require(start[0] == 0 && start[count] == block.rows.size);
  for (Size g = 0; g < count; g++) require(start[g] <= start[g + 1]);
  return start;
}

void summarise_runs(const Block& block, Array<const Size> starts, Array<double, 3> grams, Array<double, 2> tallies,
                    Array<bool> keep, Array<Size> dropped, Array<double, 2> ranges) {
  Matrix out = matrix(grams);
  require(out.columns == block.rows.width * block.rows.width);
  RowMask seen = block.seen(keep, dropped, ranges);
  nb::gil_scoped_release unlocked;
  active->summarise_runs(block.rows, runs(starts, out.rows, block), out, sized(tallies, 2 * out.rows), seen);
}

std::uint64_t summarise_groups(const Block& block, Array<const std::int32_t> codes, Array<double> origin, Array<double, 3> grams,
                               Array<bool> keep, Array<Size> dropped, Array<double, 2> ranges) {
  const Rows& rows = block.rows;
  Matrix out = matrix(grams);
  require(out.columns == rows.width * rows.width && !rows.n_layers);
  RowMask seen = block.seen(keep, dropped, ranges);
  nb::gil_scoped_release unlocked;
  active->summarise_groups(rows, {sized(codes, rows.size), out.rows}, sized(origin, rows.width), out, seen);
  return seen.fingerprint;
}

void combine_runs(const Block& block, Array<const Size> starts, Array<const double, 3> forms, bool exact,
                  Array<double, 2> values, Array<bool> keep, Array<Size> dropped, Array<double, 2> ranges) {
  Matrix m = matrix(forms);
  Size count = values.shape(0);
  require(m.columns == count * block.rows.width);
  RowMask seen = block.seen(keep, dropped, ranges);
  nb::gil_scoped_release unlocked;
  active->combine_runs(block.rows, runs(starts, m.rows, block), m, exact, sized(values, count * block.rows.size), seen);
}

void solve_grams(const Array<const double, 3>& grams, Size width, const Array<const Size>& chosen, const Array<const double>& nobs,
                     const Array<const Size>& rows, const Array<const Size>& columns, const Array<const double, 2>& values,
                     Size k, bool intercept, const Array<const double, 2>& facts, const Array<double, 2>& out,
                     const Array<double, 3>& eliminated, const Array<double, 3>& forms) {
  Regressions model = regressions(k, intercept, facts);
  Size size = facts.shape(1), count = chosen.size();
  Grams given{matrix(grams), width, chosen.data(), count, sized(nobs, count),
                  unless_empty(eliminated, count * size * size), matrix(forms)};
  require(width > 0 && given.grams.columns == width * width);
  require(!given.eliminated || (given.forms.rows == given.grams.rows && given.forms.columns >= (model.responses + k) * width));
  for (Size g = 0; g < count; g++) require(within(chosen(g), given.grams.rows));
  active->solve_grams(given, entries(rows, columns, values, size, width), model, results(out, model, model.responses * count));
}

// `pause` is a Python callable. While it runs, Python handles signals.
Size solve_windows(const Array<const double, 3>& values, const Array<const double>& weights, Size k, bool intercept,
                   const Array<const double, 2>& facts, const Array<const Size, 2>& spans, Size fewest, Size first,
                   Size last, const Array<double, 2>& out, nb::handle pause) {
  Regressions model = regressions(k, intercept, facts);
  Size size = values.shape(2), count = spans.shape(1), half = size * facts.shape(1);
  const double* hi = sized(values, values.shape(0) * half);
  const Size *members = sized(spans, 3 * count), *firsts = members + count, *lasts = firsts + count;
  require(values.shape(0) > 0 && model.responses == 1 && within(first, last) && last <= count);
  for (Size p = first; p < last; p++) {
    require(within(firsts[p], p + 1) && p < lasts[p] && lasts[p] <= count);
    require(p == first || (firsts[p - 1] <= firsts[p] && lasts[p - 1] <= lasts[p]));
  }
  for (Size p = firsts[first]; p < lasts[last - 1]; p++) require(within(members[p], size));
  auto call = [](void* callable) {
    nb::gil_scoped_acquire locked;
    nb::handle(static_cast<PyObject*>(callable))();
  };
  Windows windows{hi, values.shape(0) > 1 ? hi + half : nullptr, unless_empty(weights, size),
                  size, members, firsts, lasts, fewest, lasts[last - 1], call, pause.ptr()};
  return active->solve_windows(windows, model, first, last, results(out, model, size));
}

// Of each product, and last of the weights, `exponents` has the power of two to divide it by; or it is empty.
// Returns the fingerprint, the log of the weights, the exponent of each input's largest size (nothing if one is not
// finite, or a weight is negative), and whether the sums are finite.
auto summarise(const Block& block, std::vector<Size> exponents, Array<double, 3> sums, Array<double> origin,
               Array<Size> exponent, Array<bool> keep, Array<Size> dropped, Array<double, 2> ranges) {
  const Rows& rows = block.rows;
  if (exponents.empty()) exponents.resize(rows.n_products + 1);
  require(Size(exponents.size()) == rows.n_products + 1);
  const Matrix out = shaped(sums, rows.width, rows.width);
  RowMask seen = block.seen(keep, dropped, ranges);
  Size *scaled_by = sized(exponent, rows.width), of_weights = exponents.back() / 2;
  for (Size c = 0; c < rows.dense; c++) scaled_by[c] = exponents[c] + of_weights;
  for (const Slot& slot : block.slots)
    std::fill_n(scaled_by + slot.base, rows.factors[slot.factor].cells, exponents[slot.column] + of_weights);
  std::fill_n(sized(origin, rows.width) + 1, rows.dense - 1, NAN);  // asks the kernel to choose
  Numbers scale;
  for (Size own : exponents) scale.push_back(times_two_to(1, -own));
  {
    nb::gil_scoped_release unlocked;
    active->summarise(rows, origin.data(), scale.data(), out, seen);
  }
  std::vector<int> bits(rows.n_inputs);
  bool usable = rows.weight < 0 || !(seen.ranges[2 * rows.weight] < 0), finite = true;
  for (Size i = 0; i < rows.n_inputs; i++) {
    const double peak = larger(std::fabs(seen.ranges[2 * i]), std::fabs(seen.ranges[2 * i + 1]));
    usable &= std::isfinite(peak), std::frexp(peak, &bits[i]);
  }
  for (Size j = 0; j < rows.width; j++) finite &= std::isfinite(out.hi[j * rows.width + j]);
  return std::tuple(seen.fingerprint, seen.log_weight, usable ? std::optional(bits) : std::nullopt, finite);
}

void bind_rows(nb::module_& module) {
  nb::class_<Block>(module, "Rows")
      .def(nb::init<Size, decltype(Block::arrays), Size, decltype(Block::coded),
                    const std::vector<std::pair<Size, Size>>&, const std::vector<std::vector<Size>>&, Size,
                    const std::vector<std::pair<Size, Size>>&, Size, decltype(Block::effects)>())
      .def("summarise_runs", summarise_runs)
      .def("summarise_groups", summarise_groups)
      .def("combine_runs", combine_runs)
      .def("summarise", summarise)
      .def("combine",
           [](const Block& block, Array<double> origin, Array<const double, 3> coefficients, bool exact, Size stored,
              Array<double, 3> values, Array<double> squares, const Tables<double>& scores,
              Array<bool> keep, Array<Size> dropped, Array<double, 2> ranges) {
             const Rows& rows = block.rows;
             Matrix m = matrix(coefficients);
             Size parts = values.shape(0);  // an empty array turns its sink off
             require(m.columns == rows.width && within(stored, m.rows + 1) && parts <= 2);
             auto sums = tables(scores, rows.size, m.rows - stored, rows.n_inputs);
             Sinks sinks{stored, unless_empty(values, parts * stored * rows.size), nullptr, unless_empty(squares, rows.size),
                         sums.data(), Size(sums.size())};
             if (parts == 2 && sinks.values) sinks.lows = sinks.values + stored * rows.size;
             RowMask seen = block.seen(keep, dropped, ranges);
             nb::gil_scoped_release unlocked;
             active->combine(rows, sized(origin, rows.dense), m, exact, sinks, seen);
             return seen.fingerprint;
           });
}

void bind_algebra(nb::module_& module) {
  using Out = const Array<double, 3>&;
  using In = const Array<const double, 3>&;
  module.def("multiply", [](Out out, const Sparse& m, In right) {
    require(out.shape(2) == right.shape(2));
    active->multiply(matrix(out), entries(m, out.shape(1), right.shape(1)), matrix(right));
  }, Unlocked());
  module.def("congruence", [](Out out, const Sparse& m, In middle) {
    require(out.shape(1) == out.shape(2) && middle.shape(1) == middle.shape(2));
    around(*active, matrix(out), entries(m, out.shape(1), middle.shape(1)), matrix(middle));
  }, Unlocked());
  module.def("lengths", [](const nb::ndarray<const double, nb::ndim<2>, nb::device::cpu>& x, const Array<double>& out) {
    lengths(x.data(), x.shape(0), x.shape(1), x.stride(0), x.stride(1), sized(out, x.shape(1)));
  }, Unlocked());
}

void bind_solve(nb::module_& module) {
  using Sums = const Array<const double, 3>&;
  using In = const Array<const double>&;
  using Out = const Array<double>&;
  using Exponents = const Array<const Size>&;
  module.def("column_norms", [](Sums sums, In origin, Exponents exponent, const Sparse& coding, Out out) {
    const Size count = out.size();
    const Columns columns(gram(sums, origin, exponent), entries(coding, count, origin.size()), count);
    for (Size j = 0; j < count; j++) out(j) = times_two_to(columns.norm[j], columns.exponent[j]);
  });
  nb::class_<Solver>(module, "Solver")
      .def("__init__", [](Solver* self, const Array<double, 3>& work, Sums sums, In origin, Exponents exponent,
                          const Sparse& coding, const Sparse& summed, Size carriers, In tolerance) {
        const Size size = tolerance.size(), width = origin.size();
        require(within(carriers, size));
        new (self) Solver(*active, shaped(work, size, size), gram(sums, origin, exponent), entries(coding, size, width),
                               entries(summed, size, width), carriers, tolerance.data());
      }, nb::arg().noconvert(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(), nb::arg(),
         nb::keep_alive<1, 2>(), Unlocked())
      .def("settle", [](Solver& self, Size first, Size last) {
        require(0 <= first && last <= self.size);
        self.settle(first, last);
      }, Unlocked())
      .def("reduce", [](Solver& self, Size first_pivot, Size last_pivot, Size count, Size first) {
        require(0 <= first_pivot && last_pivot <= first && 0 <= first);
        self.reduce(first_pivot, last_pivot, first, std::min(first + count, self.size));
      }, Unlocked())
      .def("rank", &Solver::rank)
      .def("finish", [](Solver& self, const Array<bool>& kept, const Array<double, 2>& beta, const Array<double, 3>& root,
                        Out qty, const Array<double, 2>& dependences, Out norms, Out spreads, Out amplification, Out error) {
        const Size k = self.k, rank = self.rank();
        Solution out{sized(kept, k), {sized(beta, 2 * k), beta.data() + k, 1, k}, shaped(root, rank, k), sized(qty, rank),
                     sized(dependences, (k - rank) * k), sized(norms, k + 1), sized(spreads, k + 1),
                     sized(amplification, rank), sized(error, k)};
        self.finish(out);
        return std::tuple(out.rss_hi, out.rss_lo, out.rss_exponent, out.bulk, out.in_range);
      }, Unlocked());
  // Returns the coefficients that are nothing but rounding, and the largest relative error of the others, up to one.
  module.def("judge", [](const Array<const double, 2>& beta, Sums root, In norms, In spreads, In summed, In rounding,
                         double residual_norm) {
    const Matrix f = matrix(root);
    const Size k = f.columns;
    const double *b = sized(beta, 2 * k), *norm = sized(norms, k + 1), *spread = sized(spreads, k + 1);
    Numbers noise(sized(rounding, k + 1), rounding.data() + k + 1), error(sized(summed, k), summed.data() + k);
    for (Size j = 0; j <= k; j++) noise[j] = (noise[j] + DOUBLED_ERROR) * norm[j];
    add_rounding(f, b, noise, residual_norm, error);
    std::pair<std::vector<Size>, double> found;
    for (Size j = 0; j < k; j++)
      if (std::fabs(b[j]) <= error[j] && error[j] * spread[j] <= WANTED_ERROR * norm[k]) found.first.push_back(j);
      else found.second = larger(found.second, error[j] / larger(larger(std::fabs(b[j]), error[j]), DBL_MIN));
    return found;
  }, Unlocked());
}

}  // namespace

const Kernels* betahat::active = supported()[0].second;

NB_MODULE(_kernels, module) {
  nb::set_leak_warnings(false);  // a block may outlive the interpreter on a worker thread
  module.attr("GRAM_ERROR") = GRAM_ERROR;
  module.attr("DOUBLED_ERROR") = DOUBLED_ERROR;
  module.attr("WANTED_ERROR") = WANTED_ERROR;
  module.attr("EXACT_FIT") = EXACT_FIT;
  module.def("widths", [] {
    std::vector<std::string> names;
    for (auto& [name, kernels] : supported()) names.push_back(name);
    return names;
  });
  module.def("use", [](const std::string& wanted) {
    for (auto& [name, kernels] : supported())
      if (name == wanted) active = kernels;
  });
  module.def("number_cells", number_cells);
  module.def("fingerprint_cells", fingerprint_cells);
  module.def("types_in", types_in);
  bind_rows(module);
  bind_algebra(module);
  bind_solve(module);
  bind_effects(module);
  bind_groups(module);
  bind_reading(module);
  bind_row_groups(module);
  bind_subsets(module);
  module.def("solve_grams", solve_grams, Unlocked());
  module.def("solve_windows", solve_windows, Unlocked());
}
