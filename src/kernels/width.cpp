// All kernels at one vector width. The build compiles this once per WIDTH, with LANES to match.
#include "algebra.h"
#include "combine.h"
#include "summarise.h"

namespace betahat {
const Kernels WIDTH = {summarise, combine, settle, reduce, multiply, congruence};
}
