// GLSL for the kernels that ../glsl lacks, by the same methods as the kasm, and with no bounds checks. Define one name.
// A size is a push constant wherever the kasm learns it only at launch. These are compiled and read, never run.
#version 450
#extension GL_EXT_control_flow_attributes : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_KHR_shader_subgroup_arithmetic : require

#define BLOCK(x, y, z) layout(local_size_x = x, local_size_y = y, local_size_z = z) in;
#define IN(n, T, name) layout(binding = n, scalar) readonly restrict buffer name##_block { T name[]; };
#define OUT(n, T, name) layout(binding = n, scalar) restrict buffer name##_block { T name[]; };
#define PUSH layout(push_constant) uniform Push
#define gid gl_GlobalInvocationID
#define lid gl_LocalInvocationID
#define bid gl_WorkGroupID

// For a block of 256, in subgroups of 32.
#define BLOCK_TOTAL(name, combine, none)                                      \
    shared float name##_parts[8];                                             \
    float name(float v) {                                                     \
        v = combine(v);                                                       \
        if (subgroupElect()) name##_parts[gl_SubgroupID] = v;                 \
        barrier();                                                            \
        uint lane = gl_SubgroupInvocationID;                                  \
        return combine(lane < 8 ? name##_parts[lane] : none);                 \
    }
const float INFINITY = 1.0 / 0.0;

#ifdef grid_stride
BLOCK(256, 1, 1) IN(0, float, x) OUT(1, float, sums) PUSH { uint n; };
void main() {
    float sum = 0;
    for (uint i = gid.x; i < n; i += gl_NumWorkGroups.x * 256) sum += x[i];
    sums[gid.x] = sum;
}
#endif

#ifdef block_stride
BLOCK(256, 1, 1) IN(0, float, x) OUT(1, float, sums) PUSH { uint n; };
BLOCK_TOTAL(block_sum, subgroupAdd, 0)
void main() {
    float sum = 0;
    for (uint i = bid.x * n + lid.x, end = bid.x * n + n; i < end; i += 256) sum += x[i];
    sum = block_sum(sum);
    if (lid.x == 0) sums[bid.x] = sum;
}
#endif

#ifdef columns
BLOCK(256, 1, 1) IN(0, float, x) IN(1, float, v) OUT(2, float, sums) PUSH { uint rows, cols; };
void main() {
    if (gid.x >= cols) return;
    float sum = 0;
    for (uint i = 0; i < rows; i++) sum = fma(x[i * cols + gid.x], v[i], sum);
    sums[gid.x] = sum;
}
#endif

#ifdef matmul_tiles
BLOCK(16, 16, 1) IN(0, float, a) IN(1, float, b) OUT(2, float, c) PUSH { uint rows, inner, cols; };
shared float ta[16][16], tb[16][16];
void main() {
    float sum = 0;
    for (uint base = 0; base < inner; base += 16) {
        ta[lid.y][lid.x] = gid.y < rows && base + lid.x < inner ? a[gid.y * inner + base + lid.x] : 0;
        tb[lid.y][lid.x] = gid.x < cols && base + lid.y < inner ? b[(base + lid.y) * cols + gid.x] : 0;
        barrier();
        [[unroll]] for (uint j = 0; j < 16; j++) sum = fma(ta[lid.y][j], tb[j][lid.x], sum);
        barrier();
    }
    if (gid.y < rows && gid.x < cols) c[gid.y * cols + gid.x] = sum;
}
#endif

#ifdef matmul_regs
BLOCK(16, 16, 1) IN(0, float, a) IN(1, float, b) OUT(2, float, c) PUSH { uint inner, cols; };
shared float ta[16][65], tb[16][64];
void main() {
    uint row = bid.y * 64 + lid.y, col = bid.x * 64 + lid.x;
    mat4 sums = mat4(0);
    for (uint base = 0; base < inner; base += 16) {
        [[unroll]] for (uint offset = 0; offset < 64; offset += 16) {
            ta[lid.x][lid.y + offset] = a[(row + offset) * inner + base + lid.x];
            tb[lid.y][lid.x + offset] = b[(base + lid.y) * cols + col + offset];
        }
        barrier();
        [[unroll]] for (uint k = 0; k < 16; k++) {
            vec4 bs = vec4(tb[k][lid.x], tb[k][lid.x + 16], tb[k][lid.x + 32], tb[k][lid.x + 48]);
            [[unroll]] for (uint i = 0; i < 4; i++) sums[i] = fma(vec4(ta[k][lid.y + 16 * i]), bs, sums[i]);
        }
        barrier();
    }
    [[unroll]] for (uint i = 0; i < 4; i++)
        [[unroll]] for (uint j = 0; j < 4; j++) c[(row + 16 * i) * cols + col + 16 * j] = sums[i][j];
}
#endif

#ifdef tree_pass
BLOCK(256, 1, 1) IN(0, float, x) OUT(1, float, sums) PUSH { uint n; };
shared float part[256];
void main() {
    uint i = bid.x * 512 + lid.x;
    float v = i < n ? x[i] : 0;
    if (i + 256 < n) v += x[i + 256];
    part[lid.x] = v;
    barrier();
    [[unroll]] for (uint reach = 128; reach > 0; reach >>= 1) {
        if (lid.x < reach) part[lid.x] += part[lid.x + reach];
        barrier();
    }
    if (lid.x == 0) sums[bid.x] = part[0];
}
#endif

#ifdef spmv
BLOCK(128, 1, 1) IN(0, uint, starts) IN(1, uint, cols) IN(2, float, vals) IN(3, float, x) OUT(4, float, y)
PUSH { uint rows; };
void main() {
    uint row = bid.x * 4 + gl_SubgroupID;
    if (row >= rows) return;
    float sum = 0;
    for (uint k = starts[row] + gl_SubgroupInvocationID, end = starts[row + 1]; k < end; k += 32)
        sum = fma(vals[k], x[cols[k]], sum);
    sum = subgroupAdd(sum);
    if (subgroupElect()) y[row] = sum;
}
#endif

#ifdef softmax
BLOCK(256, 1, 1) IN(0, float, x) OUT(1, float, y) PUSH { uint cols; };
BLOCK_TOTAL(block_max, subgroupMax, -INFINITY)
BLOCK_TOTAL(block_sum, subgroupAdd, 0)
void main() {
    uint first = bid.x * cols + lid.x, end = bid.x * cols + cols;
    float peak = -INFINITY, total = 0;
    for (uint i = first; i < end; i += 256) peak = max(peak, x[i]);
    peak = block_max(peak);
    for (uint i = first; i < end; i += 256) {
        float power = exp(x[i] - peak);
        y[i] = power, total += power;
    }
    float scale = 1 / block_sum(total);
    for (uint i = first; i < end; i += 256) y[i] *= scale;
}
#endif

#ifdef q4_matvec
BLOCK(128, 1, 1) IN(0, uint8_t, q) IN(1, float16_t, scales) IN(2, float, x) OUT(3, float, y) PUSH { uint groups; };
void main() {
    uint row = bid.y * 4 + gl_SubgroupID, j = gl_SubgroupInvocationID & 15, first = row * groups;
    float sum = 0;
    for (uint g = gl_SubgroupInvocationID >> 4; g < groups; g += 2) {
        uint pair = q[(first + g) * 16 + j];
        float part = (float(pair & 15) - 8) * x[g * 32 + j] + (float(pair >> 4) - 8) * x[g * 32 + j + 16];
        sum = fma(float(scales[first + g]), part, sum);
    }
    sum = subgroupAdd(sum);
    if (subgroupElect()) y[row] = sum;
}
#endif

#ifdef ray_tracer
BLOCK(16, 8, 1) IN(0, vec4, spheres) IN(1, vec3, colours) IN(2, vec2, finishes) OUT(3, vec3, image)
PUSH { int count; uint width, height; };
int trace(vec3 origin, vec3 dir, out float best) {
    const float near = 0.015625;
    int nearest = -1;
    best = INFINITY;
    for (int i = 0; i < count; i++) {
        vec4 s = spheres[i];
        vec3 oc = s.xyz - origin;
        float b = dot(oc, dir), disc = b * b + (s.w * s.w - dot(oc, oc));
        if (disc >= 0) {
            float root = sqrt(disc), t = b - root > near ? b - root : b + root;
            if (t > near && t < best) best = t, nearest = i;
        }
    }
    return nearest;
}
void main() {
    if (gid.x >= width || gid.y >= height) return;
    vec3 origins[8], colour = vec3(0), light = normalize(vec3(-2, 3, -1.5));
    vec4 rays[8];
    int depths[8];
    origins[0] = vec3(0), depths[0] = 0;
    rays[0] = vec4(normalize(vec3(gid.x - 0.5 * width, 0.5 * height - gid.y, width)), 1);
    for (int top = 1; top-- != 0;) {
        vec4 ray = rays[top];
        vec3 origin = origins[top];
        float t;
        int depth = depths[top], i = trace(origin, ray.xyz, t);
        if (i < 0) {
            colour += vec3(0.5, 0.625, 0.875) * ray.w;
            continue;
        }
        vec3 point = origin + ray.xyz * t, normal = normalize(point - spheres[i].xyz);
        float lit = max(dot(normal, light), 0);
        if (lit > 0 && trace(point, light, t) >= 0) lit = 0;
        vec2 finish = finishes[i];
        colour += colours[i] * ((lit * 0.875 + 0.125) * (1 - finish.x - finish.y) * ray.w);
        if (depth++ == 3) continue;
        if (finish.x > 0)
            origins[top] = point, rays[top] = vec4(reflect(ray.xyz, normal), ray.w * finish.x), depths[top++] = depth;
        if (finish.y > 0) origins[top] = point, rays[top] = vec4(ray.xyz, ray.w * finish.y), depths[top++] = depth;
    }
    image[gid.y * width + gid.x] = colour;
}
#endif

#ifdef generation
BLOCK(32, 8, 1) IN(0, uint8_t, src) OUT(1, uint8_t, dst) PUSH { uint rows, cols; };
uint cell(uint i) { return src[i]; }
void main() {
    uint x = gid.x, y = gid.y;
    if (x >= cols || y >= rows) return;
    uint left = (x != 0 ? x : cols) - 1, right = x + 1 == cols ? 0 : x + 1;
    uint up = ((y != 0 ? y : rows) - 1) * cols, here = y * cols, down = (y + 1 == rows ? 0 : y + 1) * cols;
    uint around = cell(up + left) + cell(up + x) + cell(up + right) + cell(here + left) + cell(here + right) +
                  cell(down + left) + cell(down + x) + cell(down + right);
    dst[here + x] = uint8_t((around | cell(here + x)) == 3);
}
#endif

#if defined(blur_across) || defined(blur_down)
BLOCK(32, 8, 1) IN(0, uint, src) OUT(1, uint, dst) PUSH { int rows, cols; };
const uint taps[9] = {1, 8, 28, 56, 70, 56, 28, 8, 1};
void main() {
    int x = int(gid.x), y = int(gid.y);
    if (x >= cols || y >= rows) return;
    uvec4 sum = uvec4(128);
    [[unroll]] for (int k = -4; k < 5; k++) {
#ifdef blur_across
        uint pixel = src[y * cols + clamp(x + k, 0, cols - 1)];
#else
        uint pixel = src[clamp(y + k, 0, rows - 1) * cols + x];
#endif
        sum += uvec4(unpack8(pixel)) * taps[k + 4];
    }
    dst[y * cols + x] = pack32(u8vec4(sum >> 8));
}
#endif

#ifdef deposit
BLOCK(256, 1, 1) IN(0, vec4, particles) OUT(1, uint, grid) PUSH { uint count; int rows, cols; };
// This GPU cannot add floats atomically.
void add(int i, float share) {
    for (uint seen = grid[i];;) {
        uint found = atomicCompSwap(grid[i], seen, floatBitsToUint(uintBitsToFloat(seen) + share));
        if (found == seen) break;
        seen = found;
    }
}
void main() {
    if (gid.x >= count) return;
    vec4 p = particles[gid.x];
    vec3 lower = floor(p.xyz), far = p.xyz - lower;
    [[unroll]] for (int k = 0; k < 8; k++) {
        ivec3 offset = ivec3(k & 1, k >> 1 & 1, k >> 2), node = ivec3(lower) + offset;
        vec3 w = mix(1 - far, far, bvec3(offset));
        add((node.z * rows + node.y) * cols + node.x, p.w * w.x * w.y * w.z);
    }
}
#endif

#ifdef transpose
BLOCK(32, 8, 1) IN(0, float, src) OUT(1, float, dst) PUSH { uint rows, cols; };
shared float tile[32][33];
void main() {
    uint top = bid.y * 32, left = bid.x * 32;
    [[unroll]] for (uint j = 0; j < 32; j += 8) tile[lid.y + j][lid.x] = src[(top + lid.y + j) * cols + gid.x];
    barrier();
    [[unroll]] for (uint j = 0; j < 32; j += 8) dst[(left + lid.y + j) * rows + top + lid.x] = tile[lid.x][lid.y + j];
}
#endif

#ifdef black_scholes
BLOCK(256, 1, 1) IN(0, float, spots) IN(1, float, strikes) IN(2, float, years) OUT(3, float, calls) OUT(4, float, puts)
PUSH { float rate, volatility; uint n; };
// GLSL has no erf. This is Abramowitz and Stegun's 7.1.26, which is good to 1.5e-7 absolutely, but not relatively.
float erf(float x) {
    float t = 1 / (1 + 0.3275911 * abs(x));
    float series = t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
    return sign(x) * (1 - series * exp(-x * x));
}
float normal_cdf(float x) { return 0.5 * erf(x * 0.70710678) + 0.5; }
void main() {
    uint i = gid.x;
    if (i >= n) return;
    float spot = spots[i], strike = strikes[i], t = years[i], spread = sqrt(t) * volatility;
    float d1 = (log(spot / strike) + (0.5 * volatility * volatility + rate) * t) / spread;
    float present = exp(-rate * t) * strike, price = spot * normal_cdf(d1) - present * normal_cdf(d1 - spread);
    calls[i] = price, puts[i] = price + present - spot;
}
#endif

#ifdef diffuse
BLOCK(32, 4, 2) IN(0, double, src) OUT(1, double, dst) PUSH { uint layers, rows, cols; };
void main() {
    uvec3 at = gid + 1;
    if (at.x >= cols - 1 || at.y >= rows - 1 || at.z >= layers - 1) return;
    uint layer = rows * cols, i = at.z * layer + at.y * cols + at.x;
    double sum = src[i - 1] + src[i + 1] + src[i - cols] + src[i + cols] + src[i - layer] + src[i + layer];
    dst[i] = fma(src[i], 0.25lf, sum * 0.125lf);
}
#endif
