// What the tuner's own kernels take. Read as C by the worker, and as CUDA by helpers.cu.
#ifndef KW_TUNER_HELPERS_H
#define KW_TUNER_HELPERS_H

enum { KW_HELPER_RANK = 6, KW_DIGEST_WORDS = 64 };

typedef struct kw_element {
  int bytes;
  int exponent_bits;  // 0 for an integer
  int is_signed;      // the one unsigned float is e8m0: a power of two
  int is_bool;
} kw_element;

// A row passes when |got - want| <= abs + rel * |want| in the Euclidean norm. A row of one is a single element.
typedef struct kw_comparison {
  long long extents[KW_HELPER_RANK], strides[KW_HELPER_RANK];
  long long rows, row_length;
  double abs, rel;
  kw_element element;
  int rank;
  int nan_matches_nan;
  int exact;      // the bits must be equal, in rows of one
  int as_set;     // with `exact`: each element is in both last-axis rows equally often
  int by_digest;  // the same, far quicker, for whole rows; it cannot say which element is wrong
} kw_comparison;

typedef struct kw_verdict {
  unsigned long long failed_rows, first_row;
  double error, bound, got, want;  // of the first row that failed, and of its worst element
  long long worst_element;
} kw_verdict;

#endif
