// Ordinary CUDA C, whose PTX from nvcc checks the stand-in. test_compiled.py knows the answers.
#include <cstdint>

#define KERNEL extern "C" __global__ void

KERNEL integers(const int64_t *x, const int64_t *y, int64_t *out) {
    int64_t a = x[threadIdx.x], b = y[threadIdx.x];
    int32_t c = (int32_t)a, d = (int32_t)b | 1;
    int64_t results[] = {a / b, a % b, (int64_t)((uint64_t)a / (uint64_t)b), __mul64hi(a, b),
                         (int64_t)__umul64hi(a, b), c / d, c % d, (int64_t)c * d, a >> (b & 63), min(a, b),
                         __popcll(a), __clzll(a), __ffs(c), __brev(c), __funnelshift_l(c, c, d),
                         __byte_perm(c, 0, 0x0123), (int8_t)a, (uint16_t)a, (int64_t)(((__int128)a * b + a) >> 64)};
    for (int i = 0; i < 19; i++) out[threadIdx.x * 19 + i] = results[i];
}

KERNEL library(const double *x, double *out) {
    double a = x[threadIdx.x];
    float f = (float)a;
    double results[] = {sinf(f), cosf(f), expf(-f), logf(f), powf(f, 1.5f), erff(f), atanf(f), cbrtf(f),
                        exp(-a), log(a), atan(a), rsqrt(a), tanh(a)};
    for (int i = 0; i < 13; i++) out[threadIdx.x * 13 + i] = results[i];
}

KERNEL multiply_matrices(const float *a, const float *b, float *c, int n) {
    __shared__ float rows[8][8], columns[8][8];
    int x = blockIdx.x * 8 + threadIdx.x, y = blockIdx.y * 8 + threadIdx.y;
    float sum = 0;
    for (int start = 0; start < n; start += 8) {
        rows[threadIdx.y][threadIdx.x] = a[y * n + start + threadIdx.x];
        columns[threadIdx.y][threadIdx.x] = b[(start + threadIdx.y) * n + x];
        __syncthreads();
        for (int k = 0; k < 8; k++) sum += rows[threadIdx.y][k] * columns[k][threadIdx.x];
        __syncthreads();
    }
    c[y * n + x] = sum;
}

KERNEL warps(const unsigned *x, unsigned *out) {
    unsigned v = x[threadIdx.x], scan = v, *mine = out + threadIdx.x * 8;
    for (unsigned d = 1; d < 32; d *= 2) {
        unsigned below = __shfl_up_sync(~0u, scan, d);
        if (threadIdx.x % 32 >= d) scan += below;
    }
    mine[0] = scan;
    mine[1] = __shfl_xor_sync(~0u, v, 5);
    mine[2] = __shfl_down_sync(~0u, v, 3, 8);
    mine[3] = __match_any_sync(~0u, v % 5);
    unsigned odd = mine[4] = __ballot_sync(~0u, v & 1);
    mine[5] = v & 1 ? __shfl_sync(odd, v, __ffs(odd) - 1) : __all_sync(~odd, v % 2 == 0);
    mine[6] = __syncthreads_count(v & 1);
    mine[7] = __syncthreads_or(v == x[40]) + 2 * __syncthreads_and(v == x[40]);
}

KERNEL histogram(const uchar4 *__restrict__ pixels, unsigned *bins, unsigned long long *product, double *sum) {
    extern __shared__ unsigned counts[];
    if (threadIdx.x < 16) counts[threadIdx.x] = 0;
    __syncthreads();
    uchar4 p = pixels[blockIdx.x * blockDim.x + threadIdx.x];
    atomicAdd(&counts[(p.x ^ p.w) % 16], 1);
    atomicAdd(sum, p.y);
    unsigned long long seen = *(volatile unsigned long long *)product, expected;
    do {
        expected = seen;
        seen = atomicCAS(product, expected, expected * (p.z | 1));
    } while (seen != expected);
    __syncthreads();
    if (threadIdx.x < 16) atomicAdd(&bins[threadIdx.x], counts[threadIdx.x]);
}

__constant__ short weights[4] = {3, -1, 4, -15};
__device__ int offsets[2] = {100, 200};

// A local array, tables, and a pointer that is shared in some threads and global in others.
KERNEL sort_rows(int *rows, int n) {
    __shared__ int first[32];
    int own[16], *row = rows + threadIdx.x * n;
    for (int i = 0; i < n; i++) {
        int v = row[i] * weights[i % 4] + offsets[i % 2], j = i;
        for (; j > 0 && own[j - 1] > v; j--) own[j] = own[j - 1];
        own[j] = v;
    }
    first[threadIdx.x] = own[0];
    row[0] = own[0];
    const volatile int *either = own[1] & 1 ? &first[threadIdx.x] : row;
    for (int i = 1; i < n; i++) row[i] = own[i] - *either;
}
