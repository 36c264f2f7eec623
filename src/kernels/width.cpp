// All kernels at one vector width. The build compiles this once per WIDTH, with LANES to match.
#include "border.h"
#include "combine.h"
#include "extremes.h"
#include "group_grams.h"
#include "many.h"
#include "matrix_product.h"
#include "mixed_groups.h"
#include "records.h"
#include "summarise.h"
#include "sweep.h"
#include "windows.h"

namespace betahat {
const Kernels WIDTH = {gram_of, combine, border_width, settle_bordered, reduce, multiply, congruence, sweep_effects,
                       summarise_runs, summarise_groups, solve_grams, combine_runs, solve_windows, scan_records, extremes, group_grams, group_triangles, matrix_product};
}
