// What every case shares. A thread has inputs I, U and F, and appends its results with put().
#extension GL_EXT_shader_explicit_arithmetic_types : require
#extension GL_EXT_shader_16bit_storage : require
#extension GL_EXT_shader_8bit_storage : require
#extension GL_EXT_scalar_block_layout : require
#extension GL_EXT_control_flow_attributes : require
#extension GL_KHR_shader_subgroup_basic : require

#ifndef BLOCK
#define BLOCK local_size_x = 64
#endif
layout(BLOCK) in;

layout(binding = 0) readonly buffer Ints { int ints[]; };       // any bits
layout(binding = 1) readonly buffer Floats { float floats[]; }; // from -4 to 4
layout(binding = 2) writeonly buffer Exact { int exact[]; };
layout(binding = 3) writeonly buffer Close { float close[]; };

const uint SLOTS = 64, THREADS = gl_WorkGroupSize.x * gl_WorkGroupSize.y * gl_WorkGroupSize.z;
#define GROUP (gl_WorkGroupID.x + gl_NumWorkGroups.x * (gl_WorkGroupID.y + gl_NumWorkGroups.y * gl_WorkGroupID.z))
#define L gl_LocalInvocationIndex
#define ID (GROUP * THREADS + L)
#define I(k) ints[ID * 16 + (k)]
#define U(k) uint(I(k))
#define F(k) floats[ID * 16 + (k)]
#define F2(k) vec2(F(k), F(k + 1))
#define F3(k) vec3(F2(k), F(k + 2))
#define F4(k) vec4(F3(k), F(k + 3))

uint exact_count = 0, close_count = 0;

void put(int x) { exact[ID * SLOTS + exact_count++] = x; }
void put(uint x) { put(int(x)); }
void put(bool x) { put(int(x)); }
void put(float x) { close[ID * SLOTS + close_count++] = x; }
void put(vec2 v) { put(v.x); put(v.y); }
void put(vec3 v) { put(v.xy); put(v.z); }
void put(vec4 v) { put(v.xyz); put(v.w); }
void put(ivec4 v) { put(v.x); put(v.y); put(v.z); put(v.w); }
void put64(uint64_t x) { put(uint(x)); put(uint(x >> 32)); }

// For what lavapipe lacks: a result, and the same worked out by simpler means.
#define same(result, expected) { put(result); put(expected); }
