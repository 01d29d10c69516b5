// Follows every template, and describes the types of what its plan names. generator/linkage.c reads the numbers out of
// the mangled name of kw_report<kw_numbers<...>>, which is never defined, so nothing is added to the cubin. Every name
// has the prefix, since a template's macros are still in force. Old code redefines even these.
#undef bool
#undef int
#undef float
#undef double
#undef __restrict__

template <unsigned long long... kw_n>
struct kw_numbers;
template <class kw_t>
__global__ void kw_report();

enum { KW_IS_OTHER, KW_IS_POINTER, KW_IS_SIGNED, KW_IS_UNSIGNED, KW_IS_FLOAT, KW_IS_BOOL, KW_IS_BFLOAT };

template <class kw_t, int kw_k>
struct kw_single {
  enum : unsigned long long { kw_kind = kw_k, kw_bytes = sizeof(kw_t), kw_element_bytes = kw_bytes, kw_extent = 0 };
};

template <class kw_t, bool = __is_enum(kw_t)>
struct kw_type : kw_single<kw_t, KW_IS_OTHER> {};
template <class kw_t>
struct kw_type<kw_t, true> : kw_type<__underlying_type(kw_t)> {};
template <class kw_t>
struct kw_type<kw_t*, false> : kw_single<kw_t*, KW_IS_POINTER> {};
template <class kw_t>
struct kw_type<kw_t* __restrict__, false> : kw_single<kw_t*, KW_IS_POINTER> {};

#define KW_KIND(kw_t, kw_k) \
  template <>               \
  struct kw_type<kw_t, false> : kw_single<kw_t, kw_k> {}
KW_KIND(bool, KW_IS_BOOL);
KW_KIND(char, KW_IS_SIGNED);
KW_KIND(signed char, KW_IS_SIGNED);
KW_KIND(short, KW_IS_SIGNED);
KW_KIND(int, KW_IS_SIGNED);
KW_KIND(long, KW_IS_SIGNED);
KW_KIND(long long, KW_IS_SIGNED);
KW_KIND(unsigned char, KW_IS_UNSIGNED);
KW_KIND(unsigned short, KW_IS_UNSIGNED);
KW_KIND(unsigned, KW_IS_UNSIGNED);
KW_KIND(unsigned long, KW_IS_UNSIGNED);
KW_KIND(unsigned long long, KW_IS_UNSIGNED);
KW_KIND(float, KW_IS_FLOAT);
KW_KIND(double, KW_IS_FLOAT);

// Takes a pointer to const volatile, so that the deduced type has neither.
template <class kw_t>
struct kw_facts;
template <class kw_t>
struct kw_facts<const volatile kw_t*> : kw_type<kw_t> {};
template <class kw_t, unsigned long kw_n>
struct kw_facts<const volatile kw_t (*)[kw_n]> : kw_facts<const volatile kw_t*> {
  enum : unsigned long long { kw_bytes = sizeof(kw_t) * kw_n, kw_extent = kw_n };
};

template <class kw_t>
using kw_of = kw_facts<const volatile kw_t*>;
template <class kw_t>
struct kw_plain {
  typedef kw_t kw_is;
};
template <class kw_t>
struct kw_plain<kw_t&> : kw_plain<kw_t> {};

// A type's code is 8 times its bytes plus its kind. This is that of what a pointer points at, if it is a float or a
// signed integer. Other types commonly stand for packed bits.
template <class kw_t>
struct kw_pointee {
  enum : unsigned long long { kw_code = 0 };
};
template <class kw_t>
struct kw_pointee<kw_t* __restrict__> : kw_pointee<kw_t*> {};
template <class kw_t>
struct kw_pointee<const kw_t*> : kw_pointee<kw_t*> {};
#define KW_POINTEE(kw_t, kw_k)                                       \
  template <>                                                        \
  struct kw_pointee<kw_t*> {                                         \
    enum : unsigned long long { kw_code = 8 * sizeof(kw_t) + kw_k }; \
  }
KW_POINTEE(short, KW_IS_SIGNED);
KW_POINTEE(int, KW_IS_SIGNED);
KW_POINTEE(long, KW_IS_SIGNED);
KW_POINTEE(long long, KW_IS_SIGNED);
KW_POINTEE(float, KW_IS_FLOAT);
KW_POINTEE(double, KW_IS_FLOAT);
#ifdef __CUDA_FP16_TYPES_EXIST__
KW_POINTEE(__half, KW_IS_FLOAT);
#endif
#ifdef __CUDA_BF16_TYPES_EXIST__
KW_POINTEE(__nv_bfloat16, KW_IS_BFLOAT);
#endif

// How many parameters a function has; then the code of each; then that of each one's pointee; then kw_more.
template <class kw_f, unsigned long long... kw_more>
struct kw_function;
template <class... kw_t, unsigned long long... kw_more>
struct kw_function<void (*)(kw_t...), kw_more...>
    : kw_plain<kw_numbers<sizeof...(kw_t), (8 * sizeof(kw_t) + kw_of<kw_t>::kw_kind)..., kw_pointee<kw_t>::kw_code...,
                          kw_more...>> {};

// One parameter's type. This is slow to compile, so it is used for structs alone.
struct kw_surplus_parameter {};
template <int kw_i, class kw_f>
struct kw_param : kw_plain<kw_surplus_parameter> {};
template <int kw_i, class kw_head, class... kw_rest>
struct kw_param<kw_i, void (*)(kw_head, kw_rest...)> : kw_param<kw_i - 1, void (*)(kw_rest...)> {};
template <class kw_head, class... kw_rest>
struct kw_param<0, void (*)(kw_head, kw_rest...)> : kw_plain<kw_head> {};

// A variable's or member's offset, kind, bytes, innermost element's bytes, outermost extent if it is an array, and
// pointee.
#define KW_NUMBERS(kw_offset, ...)                                                            \
  (unsigned long long)(kw_offset), kw_of<__VA_ARGS__>::kw_kind, kw_of<__VA_ARGS__>::kw_bytes, \
      kw_of<__VA_ARGS__>::kw_element_bytes, kw_of<__VA_ARGS__>::kw_extent, kw_pointee<__VA_ARGS__>::kw_code
#define KW_MEMBER(kw_f, kw_i, kw_path) KW_MEMBER_OF((*(kw_param<kw_i, kw_f>::kw_is*)0)kw_path)
#define KW_MEMBER_OF(...) KW_NUMBERS(__INTADDR__(&__VA_ARGS__), kw_plain<decltype(__VA_ARGS__)>::kw_is)
