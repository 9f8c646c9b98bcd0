/* Instructions on floats, as a GPU may run them: only OpFmaKHR is fused, division and roots are off by an
 * ulp, an f32 NaN loses its payload, and f32 subnormals are flushed unless the module asks to keep them. */
#include "tests/vulkan_standin/machine/machine.h"

#include <float.h>
#include <math.h>
#include <spirv/unified1/GLSL.std.450.h>
#include <string.h>

typedef struct format {
    uint32_t bits;
    bool flushes;
} format;

static format format_of(const module *m, uint32_t bits) {
    return (format){bits, bits == 32 && !m->keeps_f32_subnormals};
}

static float flushed(format f, float x) {
    return f.flushes && fabsf(x) < FLT_MIN ? copysignf(0, x) : x;
}

static double decode(format f, uint64_t bits) {
    double wide;
    float narrow;
    memcpy(&wide, &bits, sizeof wide);
    memcpy(&narrow, &bits, sizeof narrow);
    return f.bits == 64 ? wide : flushed(f, narrow);
}

/* Rounding an f32's sum, product, quotient or root to a double first changes nothing. */
static uint64_t encode(format f, double x) {
    uint64_t bits = 0;
    float narrow = flushed(f, (float)x);
    if (f.bits == 32 && isnan(x)) return INT32_MAX;
    memcpy(&bits, f.bits == 64 ? (const void *)&x : &narrow, f.bits / 8);
    return bits;
}

/* Up or down by a hash of the result, or right. Round numbers, and those near the ends, stay. */
static uint64_t encode_loosely(format f, double x) {
    uint64_t bits = encode(f, x), hash = bits * UINT64_C(0x9e3779b97f4a7c15);
    if (!(fabs(x) > 1e-37 && fabs(x) < 1e38) || !(bits & UINT16_MAX)) return bits;
    return bits + (hash >> 62 & 1) - (hash >> 63);
}

static uint64_t to_integer(double x, uint32_t bits, bool is_signed) {
    double whole = trunc(x), end = ldexp(1, (int)bits - is_signed);
    if (!(whole < end && whole >= (is_signed ? -end : 0))) return UINT64_MAX / UINT8_MAX * GARBAGE;
    return is_signed ? (uint64_t)(int64_t)whole : (uint64_t)whole;
}

uint64_t add_floats(const module *m, uint32_t bits, uint64_t a, uint64_t b) {
    format f = format_of(m, bits);
    return encode(f, decode(f, a) + decode(f, b));
}

static bool compute_extended(uint32_t number, format f, const double *in, uint64_t *result) {
    double x = in[0];
    switch (number) {
    case GLSLstd450FAbs: *result = encode(f, fabs(x)); break;
    case GLSLstd450NMin: *result = encode(f, fmin(x, in[1])); break;
    case GLSLstd450NMax: *result = encode(f, fmax(x, in[1])); break;
    case GLSLstd450Fma: *result = encode(f, decode(f, encode(f, x * in[1])) + in[2]); break;
    case GLSLstd450Floor: *result = encode(f, floor(x)); break;
    case GLSLstd450Ceil: *result = encode(f, ceil(x)); break;
    case GLSLstd450Trunc: *result = encode(f, trunc(x)); break;
    case GLSLstd450RoundEven: *result = encode(f, nearbyint(x)); break;
    case GLSLstd450Sqrt: *result = encode_loosely(f, sqrt(x)); break;
    case GLSLstd450InverseSqrt: *result = encode_loosely(f, 1 / sqrt(x)); break;
    case GLSLstd450Exp: *result = encode(f, exp(x)); break;
    case GLSLstd450Exp2: *result = encode(f, exp2(x)); break;
    case GLSLstd450Log: *result = encode(f, log(x)); break;
    case GLSLstd450Log2: *result = encode(f, log2(x)); break;
    case GLSLstd450Sin: *result = encode(f, sin(x)); break;
    case GLSLstd450Cos: *result = encode(f, cos(x)); break;
    default: return false;
    }
    return true;
}

bool compute_float(const module *m, const uint64_t *values, const uint32_t *inst, uint64_t *result) {
    const uint32_t *ids = operands_of(inst);
    format from = format_of(m, m->ids[ids[0]].bits), to = format_of(m, m->ids[inst[2]].bits);
    double in[3] = {0};
    for (unsigned k = 0; k < 3 && ids + k < inst + length_of(inst); k++) in[k] = decode(from, values[ids[k]]);
    double x = in[0], y = in[1];
    uint64_t natural = values[ids[0]];
    int64_t integer = sign_extend(natural, from.bits);
    enum { OP_FMA_KHR = 4427 }; /* newer than the headers */
    if (opcode_of(inst) == (SpvOp)OP_FMA_KHR) {
        *result = encode(to, to.bits == 32 ? fmaf((float)x, (float)y, (float)in[2]) : fma(x, y, in[2]));
        return true;
    }
    switch (opcode_of(inst)) {
    case SpvOpExtInst: return compute_extended(inst[4], to, in, result);
    case SpvOpFAdd: *result = encode(to, x + y); break;
    case SpvOpFSub: *result = encode(to, x - y); break;
    case SpvOpFMul: *result = encode(to, x * y); break;
    case SpvOpFDiv: *result = encode_loosely(to, x / y); break;
    case SpvOpFNegate: *result = encode(to, -x); break;
    case SpvOpFConvert: *result = encode(to, x); break;
    case SpvOpConvertSToF:
        *result = encode(to, to.bits == 32 ? (double)(float)integer : (double)integer);
        break;
    case SpvOpConvertUToF:
        *result = encode(to, to.bits == 32 ? (double)(float)natural : (double)natural);
        break;
    case SpvOpConvertFToS: *result = to_integer(x, to.bits, true); break;
    case SpvOpConvertFToU: *result = to_integer(x, to.bits, false); break;
    case SpvOpFOrdEqual: *result = x == y; break;
    case SpvOpFUnordNotEqual: *result = x != y; break;
    case SpvOpFOrdLessThan: *result = x < y; break;
    case SpvOpFOrdLessThanEqual: *result = x <= y; break;
    case SpvOpIsNan: *result = isnan(x) != 0; break;
    case SpvOpIsInf: *result = isinf(x) != 0; break;
    default: return false;
    }
    return true;
}
