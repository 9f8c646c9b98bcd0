#version 450
#extension GL_KHR_memory_scope_semantics : require
#include "common.glsl"

layout(binding = 5) volatile buffer B { uint noise[]; };
void main() {
    atomicStore(noise[ID], U(0), gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsRelease);
    controlBarrier(gl_ScopeWorkgroup, gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsAcquireRelease);
    put(atomicLoad(noise[ID ^ 1], gl_ScopeDevice, gl_StorageSemanticsBuffer, gl_SemanticsAcquire)); put(noise[ID ^ 2]);
}
