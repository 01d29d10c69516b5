/* Symmetric positive definite systems. A matrix is its lower triangle, packed row after row. */
#ifndef KW_TUNER_SEARCH_MATRIX_H
#define KW_TUNER_SEARCH_MATRIX_H

/* Where a row starts; also the length of a matrix with that many rows. */
#define KW_MATRIX_ROW(row) ((row) * ((row) + 1) / 2)

double kw_vector_dot(const double *a, const double *b, int count);

/* Replaces rows first..count-1 of A with those of L, where A = L L'. Earlier rows already hold L. */
void kw_matrix_factor(double *matrix, int first, int count);
/* vector = L^-1 vector */
void kw_matrix_forward(const double *factor, int count, double *vector);
/* vector = A^-1 vector */
void kw_matrix_solve(const double *factor, int count, double *vector);
/* inverse = A^-1. `work` has room for count * count numbers. */
void kw_matrix_invert(const double *factor, int count, double *work, double *inverse);

#endif
