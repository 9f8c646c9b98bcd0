#version 450
// Counts the low bytes of x. Each block counts an equal stretch in shared memory, then adds its counts.
layout(local_size_x = 256) in;
layout(binding = 0) readonly buffer X { uint x[]; };
layout(binding = 1) buffer Bins { uint bins[]; };

shared uint counts[256];

void main() {
    uint each = x.length() / (gl_NumWorkGroups.x * 256), me = gl_LocalInvocationID.x;
    counts[me] = 0;
    barrier();
    for (uint k = 0, i = gl_WorkGroupID.x * each * 256 + me; k < each; k++, i += 256) atomicAdd(counts[x[i] & 255], 1);
    barrier();
    atomicAdd(bins[me], counts[me]);
}
