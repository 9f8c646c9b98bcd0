#version 450
// pairs
#extension GL_EXT_shader_atomic_float : require
#extension GL_EXT_shader_atomic_int64 : require
#include "common.glsl"

layout(binding = 4) coherent buffer Quarters { uint unused; float totals[2]; };
shared float total;
shared uint64_t wide;
void main() {
    float start = totals[GROUP];
    barrier();
    atomicAdd(total, float(L)); atomicAdd(totals[GROUP], 0.5); atomicAdd(wide, 1ul << 31);
    memoryBarrier(); barrier();
    same(int(total), 63 * 32); same(int(totals[GROUP] - start), 32); same(uint(wide >> 32), 32);
}
