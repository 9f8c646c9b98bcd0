// The twins of kernels.kasm, for Oclgrind.
#define SIDE 512
#define MATRIX 128
#define ARGS global const float *x, global float *y

kernel void saxpy(ARGS) {
    size_t i = get_global_id(0);
    y[i] = 2 * x[i] + y[i];
}

kernel void stencil(ARGS) {
    uint gx = get_global_id(0), gy = get_global_id(1), i = gy * SIDE + gx;
    if (gx > 0 && gx < SIDE - 1 && gy > 0 && gy < SIDE - 1)
        y[i] = 0.2f * (x[i] + x[i - 1] + x[i + 1] + x[i - SIDE] + x[i + SIDE]);
}

kernel void reduce(ARGS) {
    local float part[256];
    uint l = get_local_id(0);
    part[l] = x[get_global_id(0)];
    for (uint s = 128; s > 0; s >>= 1) {
        barrier(CLK_LOCAL_MEM_FENCE);
        if (l < s) part[l] = part[l] + part[l + s];
    }
    if (l == 0) y[get_group_id(0)] = part[0];
}

kernel void matmul(ARGS) {
    local float ta[16][16], tb[16][16];
    uint gx = get_global_id(0), gy = get_global_id(1), lx = get_local_id(0), ly = get_local_id(1);
    float sum = 0;
    for (uint t = 0; t < MATRIX; t += 16) {
        ta[ly][lx] = x[gy * MATRIX + t + lx];
        tb[ly][lx] = x[(t + ly) * MATRIX + gx];
        barrier(CLK_LOCAL_MEM_FENCE);
        for (uint k = 0; k < 16; k++) sum += ta[ly][k] * tb[k][lx];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    y[gy * MATRIX + gx] = sum;
}

kernel void histogram(ARGS) {
    local uint bins[256];
    uint l = get_local_id(0), group = get_group_id(0);
    bins[l] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (uint k = 0; k < 16; k++) atomic_inc(&bins[(uint)x[(group * 16 + k) * 256 + l] * 7 & 255]);
    barrier(CLK_LOCAL_MEM_FENCE);
    y[get_global_id(0)] = bins[l];
}
