// Stands for the host's <cmath>. These are NVRTC's own functions: libcu++'s would clash with them after
// `using namespace std`.
#pragma once
#include <math.h>

// Integers and mixed types are taken as doubles.
#define KW_IN_STD(name)                \
  using ::name, ::name##f;             \
  template <class... kw_t>             \
  __device__ auto name(kw_t... kw_x) { \
    return ::name((double)kw_x...);    \
  }

namespace std {

using ::abs, ::isfinite, ::isinf, ::isnan, ::signbit;
using ::frexp, ::frexpf, ::ldexp, ::ldexpf, ::modf, ::modff, ::remquo, ::remquof, ::scalbn, ::scalbnf;

// clang-format off
KW_IN_STD(acos) KW_IN_STD(acosh) KW_IN_STD(asin) KW_IN_STD(asinh) KW_IN_STD(atan) KW_IN_STD(atan2) KW_IN_STD(atanh)
KW_IN_STD(cbrt) KW_IN_STD(ceil) KW_IN_STD(copysign) KW_IN_STD(cos) KW_IN_STD(cosh) KW_IN_STD(erf) KW_IN_STD(erfc)
KW_IN_STD(exp) KW_IN_STD(exp2) KW_IN_STD(expm1) KW_IN_STD(fabs) KW_IN_STD(fdim) KW_IN_STD(floor) KW_IN_STD(fma)
KW_IN_STD(fmax) KW_IN_STD(fmin) KW_IN_STD(fmod) KW_IN_STD(hypot) KW_IN_STD(ilogb) KW_IN_STD(lgamma) KW_IN_STD(llrint)
KW_IN_STD(llround) KW_IN_STD(log) KW_IN_STD(log10) KW_IN_STD(log1p) KW_IN_STD(log2) KW_IN_STD(logb) KW_IN_STD(lrint)
KW_IN_STD(lround) KW_IN_STD(nearbyint) KW_IN_STD(nextafter) KW_IN_STD(pow) KW_IN_STD(remainder) KW_IN_STD(rint)
KW_IN_STD(round) KW_IN_STD(sin) KW_IN_STD(sinh) KW_IN_STD(sqrt) KW_IN_STD(tan) KW_IN_STD(tanh) KW_IN_STD(tgamma)
KW_IN_STD(trunc)
// clang-format on

}  // namespace std

#undef KW_IN_STD
