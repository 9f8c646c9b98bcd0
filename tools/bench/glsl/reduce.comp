#version 450
// Adds the sum of x to total[0]. Each block takes an equal stretch of x, and each subgroup makes one atomic add.
#extension GL_KHR_shader_subgroup_arithmetic : require
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer X { uint x[]; };
layout(binding = 1) buffer Total { uint total[]; };

void main() {
    uint each = x.length() / (gl_NumWorkGroups.x * 256), sum = 0;
    for (uint k = 0, i = gl_WorkGroupID.x * each * 256 + gl_LocalInvocationID.x; k < each; k++, i += 256) sum += x[i];
    sum = subgroupAdd(sum);
    if (subgroupElect()) atomicAdd(total[0], sum);
}
