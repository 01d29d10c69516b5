__global__ void convolve_plainly(float* out, const float* image, const float* filter, int width) {
  const long long row = blockIdx.x, col = blockIdx.y * blockDim.x + threadIdx.x;
  if (col >= width) return;
  double sum = 0;
  for (int i = 0; i < FILTER; i++)
    for (int j = 0; j < FILTER; j++)
      sum += (double)image[(row + i) * (width + FILTER - 1) + col + j] * filter[i * FILTER + j];
  out[row * width + col] = sum;
}
