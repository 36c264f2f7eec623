// What the bindings and the kernels share: plain data only.
//
// The kernels are compiled once per vector width. An inline function that both sides used could
// be linked in its widest form and crash an older processor, so nothing here has a body, and the
// kernels keep to an unnamed namespace and to no standard container.
#pragma once
#include <cstddef>
#include <cstdint>

namespace betahat {

using Size = std::int64_t;

// Tables that are read or added to at random have rows of whole quads, which go four values at a time.
constexpr int QUAD = 4;

// Rows [first, last) of a float64 column, evenly spaced in memory.
struct Run {
  Size first, last;
  const char* data;
  Size stride;                // in bytes
  const std::uint8_t* valid;  // a bit for each row, from bit `skipped` on; null where none is missing
  Size skipped;
};

struct Input {
  const Run* runs;  // end to end, over all the rows of the block
  Size low;         // the input that holds its low part, or -1
};

struct Factor {
  const std::int32_t* codes;  // negative where missing
  Size cells;
};

// A column is a product of inputs: this range of Rows::operands, which is empty for the constant.
struct Product {
  Size first, last;
};

// One column, split by the cells of one factor. It stands for raw columns base, base + 1, ...
struct Slot {
  Size factor, column, base;
};

// A row of `values` for each cell of a factor.
struct Table {
  Factor factor;
  double* values;
  Size width;  // in whole quads
  Size by;     // an input that multiplies each row's share, or -1
};

// A block of rows. Its raw columns are the first `dense` products, then each slot's cells.
struct Rows {
  Size size;
  const Input* inputs;
  Size n_inputs, watched_inputs;  // NaN in one of the first `watched_inputs` drops the row
  const Factor* factors;
  Size n_factors;
  const Size* operands;
  const Product* products;
  Size n_products, dense;
  const Slot* slots;
  Size n_slots, width;  // width counts the raw columns
  Size weight;          // an input, or -1; zero drops the row
  const Table* layers;  // fixed effects to take out of each dense column but the constant
  Size n_layers;
};

// What a pass saw.
struct RowMask {
  bool* keep;
  Size* dropped;   // by watched input, then by factor, then for zero weight
  double* ranges;  // lowest and highest kept value of each input
  std::uint64_t fingerprint;
  double log_weight;
};

// A row-major matrix of double-doubles.
template <class T>
struct MatrixOf {
  T *hi, *lo;
  Size rows, columns;
};
using Matrix = MatrixOf<double>;

// A sparse matrix of double-doubles.
struct Entries {
  const Size *rows, *columns;
  const double *hi, *lo;
  Size count;
};

// Where `combine` puts each row's linear combinations q. Any pointer may be null.
struct Sinks {
  Size stored;          // the first `stored` go to `values`, one array each,
  double *values, *lows;
  double* squares;      // the others to their sum of squares,
  const Table* scores;  // or to the sums, by group, of weight * q[0] * q[j]; with none stored, of weight * q[j]^2.
  Size n_scores;
};

// A fixed effect other than the largest, or one of its slopes. The levels of all of them are numbered in one run.
struct Other {
  const std::int32_t* codes;
  const double* by;  // what a slope multiplies, or null
  Size base, levels;
};

// The rows of a fit with fixed effects, grouped by the largest effect. A cell whose codes are negative is left out.
struct Cells {
  const Size* starts;
  Size groups;
  const double* weights;  // null where all are one
  const double* const* slopes;  // within a group they are orthogonal to each other and to the constant, and as long or zero
  Size n_slopes;
  const Other* others;
  Size n_others, levels;
  bool sloped;  // the largest effect or another
};

// Some quads for each group, `pitch` apart: one table for the largest effect, and one for each of its slopes.
struct Owned {
  double* const* tables;
  Size pitch;
};

// The model that many small regressions share. Its arrays cover the columns, then the constant unless
// it is column 0, then the responses.
struct Regressions {
  Size columns, responses;
  bool intercept;
  const double *precision, *rounding, *of_factor;
};

// Gram matrices of `width` raw columns, one in each row of `grams`, of which `count` are chosen.
struct Grams {
  Matrix grams;
  Size width;
  const Size* chosen;
  Size count;
  const double* rows;  // how many each chosen one has
  double* eliminated;  // room for each chosen one's finished solve; or null, and then `forms` is not filled
  Matrix forms;        // a row for each of the `grams`
};

// The rows of their results, which are followed by the coefficients and then sqrt(diag(inv(X'WX))).
// WORST is the largest relative error of a coefficient, or NaN where the regression must be done again.
enum Figure { COUNT, RANK, CENTRED, RSS, ESS, WORST, EXTRA, FIGURES };

// Member p is row members[p] of the columns, and its window is members [firsts[p], lasts[p]). Both ends
// only move forward.
struct Windows {
  const double *hi, *lo, *weights;  // the last two may be null
  Size size;
  const Size *members, *firsts, *lasts;
  Size fewest, reach;  // the members that a window needs, and those that may be read
  void (*pause)(void* caller);  // called now and then, and throws to stop the work
  void* caller;
};

// The rows of delimited text. Those past the room for them are only counted.
struct Records {
  Size* ends;
  std::int32_t* widths;
  std::uint8_t* following;  // the byte after each end
  Size room, count;
  bool regular;       // quotation marks stand only at the edges of cells
  bool ascii;         // no byte is beyond ASCII
  bool lone_returns;  // some rows end in a carriage return alone
};

// Some columns of rows in memory, which lie `step` values apart.
struct Side {
  const double* data;
  Size width, step;
};

// Group g has the rows from order[starts[g]] to before order[starts[g + 1]].
struct GroupedRows {
  const Size *starts, *order;
  Size count;
  const Side* sides;
  Size n_sides;
};

struct Kernels {
  void (*summarise)(const Rows&, double* origin, const double* scale, Matrix gram, RowMask&);
  void (*combine)(const Rows&, double* origin, Matrix coefficients, bool exact, const Sinks&, RowMask&);
  Size (*border_width)(Matrix work);
  void (*settle)(Matrix work, Matrix pivots, const double* noise, Size candidates, Matrix border, Size first, Size last);
  void (*reduce)(Matrix work, Matrix pivots, Size first_pivot, Size last_pivot, Size first, Size last);
  void (*multiply)(Matrix out, const Entries&, Matrix right);
  void (*congruence)(Matrix out, const Entries&, Matrix middle);
  void (*sweep_effects)(Cells, Size first, Size last, Size width, const double* x, double* out, Owned);
  void (*summarise_runs)(const Rows&, const Size* starts, Matrix grams, double* tallies, RowMask&);
  void (*summarise_groups)(const Rows&, Factor groups, double* origin, Matrix grams, RowMask&);
  void (*solve_grams)(const Grams&, const Entries&, const Regressions&, Matrix out);
  void (*combine_runs)(const Rows&, const Size* starts, Matrix forms, bool exact, double* values, RowMask&);
  Size (*solve_windows)(const Windows&, const Regressions&, Size first, Size last, Matrix out);
  void (*scan_records)(const char* text, Size size, char separator, Records&);
  void (*extremes)(const Run*, Size rows, double& low, double& high);
  void (*group_grams)(const GroupedRows&, double* out);
  void (*group_triangles)(const GroupedRows&, double* out);
  void (*matrix_product)(Side a, Size rows, Side b, double* out);
};

extern const Kernels avx512, avx2, neon, portable;

}  // namespace betahat
