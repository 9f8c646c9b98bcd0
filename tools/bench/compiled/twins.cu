// CUDA C for the kernels that ../cuda/kernels.cu lacks, by the same methods as the kasm, and with no bounds checks.
// A size is an argument wherever the kasm learns it only at launch. These are compiled and read, never run.
#include <cuda_fp16.h>

typedef unsigned u32;
typedef unsigned char u8;
#define KERNEL(name, threads) extern "C" __global__ void __launch_bounds__(threads) name
#define IN(T) const T *__restrict__
#define OUT(T) T *__restrict__
#define GID(axis) int(blockIdx.axis * blockDim.axis + threadIdx.axis)

template <class Combine> __device__ inline float warp_total(float v, Combine combine) {
    for (int distance = 16; distance; distance /= 2) v = combine(v, __shfl_xor_sync(~0u, v, distance));
    return v;
}

template <class Combine> __device__ inline float block_total(float v, float none, Combine combine) {
    __shared__ float parts[8];
    v = warp_total(v, combine);
    if (threadIdx.x % 32 == 0) parts[threadIdx.x / 32] = v;
    __syncthreads();
    return warp_total(threadIdx.x % 32 < 8 ? parts[threadIdx.x % 32] : none, combine);
}

#define PLUS [](float a, float b) { return a + b; }

KERNEL(grid_stride, 256)(IN(float) x, OUT(float) sums, int n) {
    float sum = 0;
    for (int i = GID(x); i < n; i += gridDim.x * 256) sum += x[i];
    sums[GID(x)] = sum;
}

KERNEL(block_stride, 256)(IN(float) x, OUT(float) sums, int n) {
    float sum = 0;
    x += (size_t)blockIdx.x * n;
    for (int i = threadIdx.x; i < n; i += 256) sum += x[i];
    sum = block_total(sum, 0, PLUS);
    if (threadIdx.x == 0) sums[blockIdx.x] = sum;
}

KERNEL(columns, 256)(IN(float) x, IN(float) v, OUT(float) sums, int rows, int cols) {
    if (GID(x) >= cols) return;
    float sum = 0;
    for (int i = 0; i < rows; i++) sum = fmaf(x[i * cols + GID(x)], v[i], sum);
    sums[GID(x)] = sum;
}

KERNEL(matmul_tiles, 256)(IN(float) a, IN(float) b, OUT(float) c, int rows, int inner, int cols) {
    __shared__ float ta[16][16], tb[16][16];
    int x = threadIdx.x, y = threadIdx.y, row = GID(y), col = GID(x);
    float sum = 0;
    for (int base = 0; base < inner; base += 16) {
        ta[y][x] = row < rows && base + x < inner ? a[row * inner + base + x] : 0;
        tb[y][x] = col < cols && base + y < inner ? b[(base + y) * cols + col] : 0;
        __syncthreads();
        for (int j = 0; j < 16; j++) sum = fmaf(ta[y][j], tb[j][x], sum);
        __syncthreads();
    }
    if (row < rows && col < cols) c[row * cols + col] = sum;
}

KERNEL(matmul_regs, 256)(IN(float) a, IN(float) b, OUT(float) c, int inner, int cols) {
    __shared__ float ta[16][65], tb[16][64];
    int x = threadIdx.x, y = threadIdx.y, row = blockIdx.y * 64 + y, col = blockIdx.x * 64 + x;
    float sums[4][4] = {};
    for (int base = 0; base < inner; base += 16) {
        for (int step = 0; step < 64; step += 16) {
            ta[x][y + step] = a[(row + step) * inner + base + x];
            tb[y][x + step] = b[(base + y) * cols + col + step];
        }
        __syncthreads();
        for (int k = 0; k < 16; k++)
            for (int i = 0; i < 4; i++)
                for (int j = 0; j < 4; j++) sums[i][j] = fmaf(ta[k][y + 16 * i], tb[k][x + 16 * j], sums[i][j]);
        __syncthreads();
    }
    for (int i = 0; i < 4; i++)
        for (int j = 0; j < 4; j++) c[(row + 16 * i) * cols + col + 16 * j] = sums[i][j];
}

KERNEL(tree_pass, 256)(IN(float) x, OUT(float) sums, int n) {
    __shared__ float part[256];
    int me = threadIdx.x, i = blockIdx.x * 512 + me;
    float v = i < n ? x[i] : 0;
    if (i + 256 < n) v += x[i + 256];
    part[me] = v;
    __syncthreads();
    for (int reach = 128; reach > 0; reach >>= 1) {
        if (me < reach) part[me] += part[me + reach];
        __syncthreads();
    }
    if (me == 0) sums[blockIdx.x] = part[0];
}

KERNEL(spmv, 128)(IN(int) starts, IN(int) cols, IN(float) vals, IN(float) x, OUT(float) y, int rows) {
    int row = GID(x) >> 5, lane = threadIdx.x % 32;
    if (row >= rows) return;
    float sum = 0;
    for (int k = starts[row] + lane, end = starts[row + 1]; k < end; k += 32) sum = fmaf(vals[k], x[cols[k]], sum);
    sum = warp_total(sum, PLUS);
    if (lane == 0) y[row] = sum;
}

KERNEL(softmax, 256)(IN(float) x, OUT(float) y, int cols) {
    x += (size_t)blockIdx.x * cols, y += (size_t)blockIdx.x * cols;
    float peak = -INFINITY, total = 0;
    for (int i = threadIdx.x; i < cols; i += 256) peak = fmaxf(peak, x[i]);
    peak = block_total(peak, -INFINITY, [](float a, float b) { return fmaxf(a, b); });
    for (int i = threadIdx.x; i < cols; i += 256) total += y[i] = expf(x[i] - peak);
    float scale = 1 / block_total(total, 0, PLUS);
    for (int i = threadIdx.x; i < cols; i += 256) y[i] *= scale;
}

KERNEL(q4_matvec, 128)(IN(u8) q, IN(__half) scales, IN(float) x, OUT(float) y, int groups) {
    int row = GID(y), j = threadIdx.x & 15;
    q += (size_t)row * groups * 16, scales += (size_t)row * groups;
    float sum = 0;
    for (int g = threadIdx.x >> 4; g < groups; g += 2) {
        u32 packed = q[g * 16 + j];
        float part = (float(packed & 15) - 8) * x[g * 32 + j] + (float(packed >> 4) - 8) * x[g * 32 + j + 16];
        sum = fmaf(__half2float(scales[g]), part, sum);
    }
    sum = warp_total(sum, PLUS);
    if (threadIdx.x == 0) y[row] = sum;
}

__device__ inline float dot(float3 a, float3 b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
__device__ inline float3 operator*(float3 a, float s) { return {a.x * s, a.y * s, a.z * s}; }
__device__ inline float3 operator+(float3 a, float3 b) { return {a.x + b.x, a.y + b.y, a.z + b.z}; }
__device__ inline float3 operator-(float3 a, float3 b) { return {a.x - b.x, a.y - b.y, a.z - b.z}; }
__device__ inline float3 xyz(float4 v) { return {v.x, v.y, v.z}; }
__device__ inline float3 unit(float3 v) { return v * rsqrtf(dot(v, v)); }

__device__ inline int trace(IN(float4) spheres, int count, float3 origin, float3 dir, float &best) {
    const float near = 0.015625f;
    int nearest = -1;
    best = INFINITY;
    for (int i = 0; i < count; i++) {
        float4 s = spheres[i];
        float3 oc = xyz(s) - origin;
        float b = dot(oc, dir), disc = b * b + (s.w * s.w - dot(oc, oc));
        if (disc >= 0) {
            float root = sqrtf(disc), t = b - root > near ? b - root : b + root;
            if (t > near && t < best) best = t, nearest = i;
        }
    }
    return nearest;
}

KERNEL(ray_tracer, 128)
(IN(float4) spheres, IN(float3) colours, IN(float2) finishes, OUT(float3) image, int count, int width, int height) {
    if (GID(x) >= width || GID(y) >= height) return;
    float3 origins[8], colour = {}, light = unit({-2, 3, -1.5f});
    float3 dir = unit({GID(x) - 0.5f * width, 0.5f * height - GID(y), float(width)});
    float4 rays[8];
    int depths[8];
    origins[0] = {}, rays[0] = {dir.x, dir.y, dir.z, 1}, depths[0] = 0;
    for (int top = 1; top--;) {
        float4 ray = rays[top];
        int depth = depths[top];
        float t;
        dir = xyz(ray);
        int i = trace(spheres, count, origins[top], dir, t);
        if (i < 0) {
            colour = colour + float3{0.5f, 0.625f, 0.875f} * ray.w;
            continue;
        }
        float3 point = origins[top] + dir * t, normal = unit(point - xyz(spheres[i]));
        float lit = fmaxf(dot(normal, light), 0);
        if (lit > 0 && trace(spheres, count, point, light, t) >= 0) lit = 0;
        float2 finish = finishes[i];
        colour = colour + colours[i] * ((lit * 0.875f + 0.125f) * (1 - finish.x - finish.y) * ray.w);
        if (depth++ == 3) continue;
        if (finish.x > 0) {
            float3 bounce = dir + normal * (-2 * dot(dir, normal));
            origins[top] = point, rays[top] = {bounce.x, bounce.y, bounce.z, ray.w * finish.x}, depths[top++] = depth;
        }
        if (finish.y > 0)
            origins[top] = point, rays[top] = {dir.x, dir.y, dir.z, ray.w * finish.y}, depths[top++] = depth;
    }
    image[GID(y) * width + GID(x)] = colour;
}

KERNEL(generation, 256)(IN(u8) src, OUT(u8) dst, int rows, int cols) {
    int x = GID(x), y = GID(y);
    if (x >= cols || y >= rows) return;
    int left = (x ? x : cols) - 1, right = x + 1 == cols ? 0 : x + 1;
    int up = ((y ? y : rows) - 1) * cols, here = y * cols, down = (y + 1 == rows ? 0 : y + 1) * cols;
    u32 around = src[up + left] + src[up + x] + src[up + right] + src[here + left] + src[here + right] +
                 src[down + left] + src[down + x] + src[down + right];
    dst[here + x] = (around | src[here + x]) == 3;
}

template <bool across> __device__ inline void blur(IN(uchar4) src, OUT(uchar4) dst, int rows, int cols) {
    const u32 taps[9] = {1, 8, 28, 56, 70, 56, 28, 8, 1};
    int x = GID(x), y = GID(y);
    if (x >= cols || y >= rows) return;
    uint4 sum = {128, 128, 128, 128};
#pragma unroll
    for (int k = -4; k < 5; k++) {
        uchar4 p = across ? src[y * cols + min(max(x + k, 0), cols - 1)] : src[min(max(y + k, 0), rows - 1) * cols + x];
        u32 tap = taps[k + 4];
        sum.x += p.x * tap, sum.y += p.y * tap, sum.z += p.z * tap, sum.w += p.w * tap;
    }
    dst[y * cols + x] = make_uchar4(sum.x >> 8, sum.y >> 8, sum.z >> 8, sum.w >> 8);
}

KERNEL(blur_across, 256)(IN(uchar4) src, OUT(uchar4) dst, int rows, int cols) { blur<true>(src, dst, rows, cols); }
KERNEL(blur_down, 256)(IN(uchar4) src, OUT(uchar4) dst, int rows, int cols) { blur<false>(src, dst, rows, cols); }

KERNEL(deposit, 256)(IN(float4) particles, OUT(float) grid, int count, int rows, int cols) {
    if (GID(x) >= count) return;
    float4 p = particles[GID(x)];
    float3 lower = {floorf(p.x), floorf(p.y), floorf(p.z)}, far = xyz(p) - lower, near = float3{1, 1, 1} - far;
    int x = lower.x, y = lower.y, z = lower.z;
#pragma unroll
    for (int k = 0; k < 8; k++) {
        int dx = k & 1, dy = k >> 1 & 1, dz = k >> 2;
        atomicAdd(&grid[((z + dz) * rows + y + dy) * cols + x + dx],
                  p.w * (dx ? far.x : near.x) * (dy ? far.y : near.y) * (dz ? far.z : near.z));
    }
}

KERNEL(transpose, 256)(IN(float) src, OUT(float) dst, int rows, int cols) {
    __shared__ float tile[32][33];
    int x = threadIdx.x, y = threadIdx.y, top = blockIdx.y * 32, left = blockIdx.x * 32;
    for (int j = 0; j < 32; j += 8) tile[y + j][x] = src[(top + y + j) * cols + left + x];
    __syncthreads();
    for (int j = 0; j < 32; j += 8) dst[(left + y + j) * rows + top + x] = tile[x][y + j];
}

__device__ inline float normal_cdf(float x) { return 0.5f * erff(x * 0.70710678f) + 0.5f; }

KERNEL(black_scholes, 256)
(float rate, float volatility, IN(float) spots, IN(float) strikes, IN(float) years, OUT(float) calls, OUT(float) puts,
 int n) {
    int i = GID(x);
    if (i >= n) return;
    float spot = spots[i], strike = strikes[i], t = years[i], spread = sqrtf(t) * volatility;
    float d1 = (logf(spot / strike) + (0.5f * volatility * volatility + rate) * t) / spread;
    float present = expf(-rate * t) * strike, price = spot * normal_cdf(d1) - present * normal_cdf(d1 - spread);
    calls[i] = price, puts[i] = price + present - spot;
}

KERNEL(diffuse, 256)(IN(double) src, OUT(double) dst, int layers, int rows, int cols) {
    int x = GID(x) + 1, y = GID(y) + 1, z = GID(z) + 1, layer = rows * cols, i = z * layer + y * cols + x;
    if (x >= cols - 1 || y >= rows - 1 || z >= layers - 1) return;
    double sum = src[i - 1] + src[i + 1] + src[i - cols] + src[i + cols] + src[i - layer] + src[i + layer];
    dst[i] = fma(src[i], 0.25, sum * 0.125);
}
