// The workloads in CUDA C, by the same methods as the .kasm files, and with no bounds checks.
// Every kernel takes (a, b, out, n), and two take more: the sizes that its .kasm twin also learns only at launch.
typedef unsigned u32;
typedef unsigned long long u64;
#include "../sizes.h"
#define inline __device__ inline
#include "../walk.h"
#undef inline

#define KERNEL(name, T, ...)                                                                         \
    extern "C" __global__ void __launch_bounds__(256)                                                \
        name(const T *__restrict__ a, const T *__restrict__ b, T *__restrict__ out, u32 n, ##__VA_ARGS__)
#define GID(axis) (blockIdx.axis * blockDim.axis + threadIdx.axis)

KERNEL(empty, u32) {}

KERNEL(saxpy, float) {
    u32 i = GID(x);
    if (i < n) out[i] = fmaf(SAXPY_FACTOR, a[i], out[i]);
}

__device__ inline u32 warp_sum(u32 value) {
#if __CUDA_ARCH__ >= 800
    return __reduce_add_sync(~0u, value);
#else
    for (int distance = 16; distance; distance /= 2) value += __shfl_xor_sync(~0u, value, distance);
    return value;
#endif
}

KERNEL(reduce, u32) {
    __shared__ u32 parts[8];
    u32 each = n / (gridDim.x * 256), i = blockIdx.x * each * 256 + threadIdx.x, sum = 0;
    for (u32 k = 0; k < each; k++, i += 256) sum += a[i];
    sum = warp_sum(sum);
    if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = sum;
    __syncthreads();
    if (threadIdx.x >= 32) return;
    sum = warp_sum(threadIdx.x < 8 ? parts[threadIdx.x] : 0);
    if (threadIdx.x == 0) atomicAdd(out, sum);
}

KERNEL(stencil, float) {
    int x = GID(x), y = blockIdx.y, side = n, i = y * side + x;
    if (x > 0 && x < side - 1 && y > 0 && y < side - 1)
        out[i] = (b[i] + b[i - 1] + b[i + 1] + b[i - side] + b[i + side]) * 0.2f;
}

KERNEL(matmul, float) {
    __shared__ float ta[64][16], tb[16][64];
    int x = threadIdx.x, y = threadIdx.y, top = blockIdx.y * 64, left = blockIdx.x * 64, side = n;
    float sums[4][4] = {};
    for (int base = 0; base < side; base += 16) {
        for (int offset = 0; offset < 64; offset += 16) {
            ta[y + offset][x] = a[(top + y + offset) * side + base + x];
            tb[y][x + offset] = b[(base + y) * side + left + x + offset];
        }
        __syncthreads();
        for (int k = 0; k < 16; k++)
            for (int i = 0; i < 4; i++)
                for (int j = 0; j < 4; j++) sums[i][j] = fmaf(ta[y + 16 * i][k], tb[k][x + 16 * j], sums[i][j]);
        __syncthreads();
    }
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) out[(top + y + 16 * i) * side + left + x + 16 * j] = sums[i][j];
}

KERNEL(mandelbrot, u32, u32 side, float pixel) {
    u32 px = GID(x), py = GID(y), count = 0;
    float cr = fmaf(px, pixel, -2), ci = fmaf(py, pixel, -1.5f), x = 0, y = 0;
    for (; count < n; count++) {
        float yy = y * y;
        if (fmaf(x, x, yy) > 4) break;
        y = fmaf(x + x, y, ci);
        x = fmaf(x, x, cr - yy);
    }
    out[py * side + px] = count;
}

KERNEL(nbody, float) {
    const float *x = a, *y = x + n, *z = y + n, *m = z + n;
    u32 i = GID(x);
    if (i >= n) return;
    float xi = x[i], yi = y[i], zi = z[i], ax = 0, ay = 0, az = 0;
    for (int j = 0; j < (int)n; j++) {
        float dx = x[j] - xi, dy = y[j] - yi, dz = z[j] - zi;
        float r2 = 0.01f + dx * dx + dy * dy + dz * dz, s = m[j] / (r2 * sqrtf(r2));
        ax += dx * s, ay += dy * s, az += dz * s;
    }
    out[i] = ax, out[n + i] = ay, out[2 * n + i] = az;
}

KERNEL(histogram, u32) {
    u32 i = GID(x);
    if (i < n) atomicAdd(&out[a[i] % BINS], 1);
}

KERNEL(hist_private, u32) {
    __shared__ u32 counts[BINS];
    u32 each = n / (gridDim.x * BINS), i = blockIdx.x * each * BINS + threadIdx.x;
    counts[threadIdx.x] = 0;
    __syncthreads();
    for (u32 k = 0; k < each; k++, i += BINS) atomicAdd(&counts[a[i] % BINS], 1);
    __syncthreads();
    atomicAdd(&out[threadIdx.x], counts[threadIdx.x]);
}

// Not __constant__, which serves one address at a time.
static __device__ const int directions[6][3] = DIRECTIONS;

KERNEL(walk, u32, u32 walkers) {
    u32 id = GID(x);
    if (id >= walkers) return;
    u64 state = seed_state(SEED, id);
    u32 first = (u32)state, second = (u32)(state >> 32);
    int x = 0, y = 0, z = 0;
    for (u32 step = 0; step < n; step++) {
        u32 old = first, choice = __umulhi(random_word(old), 6);
        first = next_first(old, second), second = next_second(old, second);
        x += directions[choice][0], y += directions[choice][1], z += directions[choice][2];
        if ((x | y | z) == 0) {
            atomicAdd(out, 1);
            break;
        }
    }
}
