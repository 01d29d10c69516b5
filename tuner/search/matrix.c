#include "tuner/search/matrix.h"

#include <math.h>

/* Rounding must not turn a pivot negative, or every later row is NaN. */
#define MIN_PIVOT 1e-12

double kw_vector_dot(const double *a, const double *b, int count)
{
    double sums[4] = {0}; /* separate sums, because the compiler may not reorder one */
    int i = 0;

    for (; i + 4 <= count; i += 4) {
        sums[0] += a[i] * b[i];
        sums[1] += a[i + 1] * b[i + 1];
        sums[2] += a[i + 2] * b[i + 2];
        sums[3] += a[i + 3] * b[i + 3];
    }
    double sum = (sums[0] + sums[2]) + (sums[1] + sums[3]);
    for (; i < count; i++)
        sum += a[i] * b[i];
    return sum;
}

void kw_matrix_forward(const double *factor, int count, double *vector)
{
    for (int i = 0; i < count; i++) {
        const double *row = factor + KW_MATRIX_ROW(i);
        vector[i] = (vector[i] - kw_vector_dot(row, vector, i)) * (1 / row[i]);
    }
}

void kw_matrix_factor(double *matrix, int first, int count)
{
    for (int i = first; i < count; i++) {
        double *row = matrix + KW_MATRIX_ROW(i);
        kw_matrix_forward(matrix, i, row);
        row[i] = sqrt(fmax(row[i] - kw_vector_dot(row, row, i), MIN_PIVOT));
    }
}

void kw_matrix_solve(const double *factor, int count, double *vector)
{
    kw_matrix_forward(factor, count, vector);
    for (int i = count - 1; i >= 0; i--) {
        const double *row = factor + KW_MATRIX_ROW(i);
        vector[i] /= row[i];
        for (int j = 0; j < i; j++)
            vector[j] -= row[j] * vector[i];
    }
}

void kw_matrix_invert(const double *factor, int count, double *work, double *inverse)
{
    /* Row j of `work` is column j of L^-1, which is zero before entry j. */
    for (int j = 0; j < count; j++) {
        double *column = work + j * count;
        for (int i = j; i < count; i++) {
            const double *row = factor + KW_MATRIX_ROW(i);
            column[i] = ((i == j) - kw_vector_dot(row + j, column + j, i - j)) * (1 / row[i]);
        }
    }
    for (int i = 0; i < count; i++)
        for (int j = 0; j <= i; j++)
            inverse[KW_MATRIX_ROW(i) + j] = kw_vector_dot(work + i * count + i, work + j * count + i, count - i);
}
