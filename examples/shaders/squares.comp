#version 450
// Adds the squares of x to total[0]: within each subgroup, then through shared memory, then by one atomic.
#extension GL_KHR_shader_subgroup_arithmetic : require
#extension GL_EXT_shader_atomic_float : require
layout(local_size_x = 128, local_size_x_id = 0) in;

layout(binding = 0) readonly buffer X { float x[]; };
layout(binding = 1) buffer Total { float total[]; };

shared float partial[32];

void main() {
    uint i = gl_GlobalInvocationID.x;
    float sum = subgroupAdd(i < x.length() ? x[i] * x[i] : 0);
    if (subgroupElect()) partial[gl_SubgroupID] = sum;
    barrier();
    if (gl_LocalInvocationIndex != 0) return;
    for (uint k = 1; k < gl_NumSubgroups; k++) sum += partial[k];
    atomicAdd(total[0], sum);
}
