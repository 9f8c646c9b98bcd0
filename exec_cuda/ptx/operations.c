/* Instruction selection for all that is neither flow nor an access. No template writes its result before it
 * has read its operands, since they may be the same register. */
#include "bytecode/gpu/literals.h"
#include "bytecode/op_cases.h"
#include "exec_cuda/ptx/writer.h"

#include <inttypes.h>
#include <string.h>

static const char *conversion(kvm_scalar from, kvm_scalar to) {
    if (from == to) return "mov.$t $d, $0";
    if (from == KVM_BOOL)
        return to == KVM_F32   ? "selp.f32 $d, 0f3F800000, 0f00000000, $0"
               : to == KVM_F64 ? "selp.f64 $d, 0d3FF0000000000000, 0d0000000000000000, $0"
                               : "selp.$T $d, 1, 0, $0";
    if (to == KVM_BOOL)
        return from == KVM_F32   ? "setp.neu.f32 $d, $0, 0f00000000"
               : from == KVM_F64 ? "setp.neu.f64 $d, $0, 0d0000000000000000"
                                 : "setp.ne.$t $d, $0, 0";
    if (bc_is_float(to)) return from == KVM_F32 ? "cvt.f64.f32 $d, $0" : "cvt.rn.$T.$t $d, $0";
    if (bc_is_int(from)) {
        if (bc_is_64(from) == bc_is_64(to)) return "mov.$t $d, $0";
        /* Both sides have one signedness: before a shift, ptxas extends cvt.s64.u32 by its sign. */
        return bc_is_64(from)    ? "cvt.u32.u64 $d, $0"
               : from == KVM_I32 ? "cvt.s64.s32 $d, $0"
                                 : "cvt.u64.u32 $d, $0";
    }
    /* Only between 32-bit types does PTX turn a NaN into 0. */
    if (!bc_is_64(from) && !bc_is_64(to)) return "cvt.rzi.$T.$t $d, $0";
    return "setp.nan.$t %q, $0, $0; cvt.rzi.$T.$t $d, $0; selp.$T $d, 0, $d, %q";
}

static const char *barrier(const ptx_writer *w, const char *aligned, const char *unaligned) {
    /* An aligned barrier is defined only where no thread of the block has left. */
    return ptx_has(w, PTX_VOLTA) ? unaligned : aligned;
}

/* The hardware's estimates, which only a `fast` kernel keeps. */
static const char *estimate(bc_op op) {
    switch (op) {
    case BC_RSQRT: return "rsqrt.approx.ftz.f32 $d, $0";
    case BC_EXP2: return "ex2.approx.ftz.f32 $d, $0";
    case BC_EXP: return "mul.f32 %t, $0, 0f3FB8AA3B; ex2.approx.ftz.f32 $d, %t";
    case BC_LOG2: return "lg2.approx.ftz.f32 $d, $0";
    case BC_LOG: return "lg2.approx.ftz.f32 %t, $0; mul.f32 $d, %t, 0f3F317218";
    case BC_SIN: return "sin.approx.ftz.f32 $d, $0";
    case BC_COS: return "cos.approx.ftz.f32 $d, $0";
    default: return NULL;
    }
}

static const char *select_pattern(const ptx_writer *w) {
    bc_op op = w->inst->op;
    bool is_float = bc_is_float(w->type), is_bool = w->type == KVM_BOOL, is_64 = bc_is_64(w->type);
    bool estimates = w->type == KVM_F32 && w->kernel->function->fast;
    switch (op) {
    case BC_COPY: return "mov.$t $d, $0";
    case BC_BITS: return "mov.$b $d, $0";
    case BC_SELECT:
        if (bc_scalar_of(w->code, w->inst->dst[0]) != KVM_BOOL) return "selp.$T $d, $1, $2, $0";
        return "mov.pred %q, $2; @$0 mov.pred %q, $1; mov.pred $d, %q";
    case BC_TO: return conversion(w->type, bc_scalar_of(w->code, w->inst->dst[0]));
    case BC_PACK_F16: return "cvt.rn.f16.f32 %h, $0; cvt.u32.u16 $d, %h";
    case BC_UNPACK_F16: return "cvt.u16.u32 %h, $0; cvt.f32.f16 $d, %h";

    case BC_ADD: return is_float ? "add$r.$t $d, $0, $1" : "add.$t $d, $0, $1";
    case BC_SUB: return is_float ? "sub$r.$t $d, $0, $1" : "sub.$t $d, $0, $1";
    case BC_MUL: return is_float ? "mul$r.$t $d, $0, $1" : "mul.lo.$t $d, $0, $1";
    case BC_DIV:
        if (estimates) return "div.full.ftz.f32 $d, $0, $1";
        return is_float ? "div.rn.$t $d, $0, $1" : "div.$t $d, $0, $1";
    case BC_REM:
    case BC_MOD: return "rem.$t $d, $0, $1";
    case BC_NEG: return is_float ? "neg.$t $d, $0" : "neg.$s $d, $0";
    case BC_ABS: return is_float || bc_is_signed(w->type) ? "abs.$t $d, $0" : "mov.$t $d, $0";
    case BC_MIN: return "min.$t $d, $0, $1";
    case BC_MAX: return "max.$t $d, $0, $1";

    case BC_FMA: return "fma.rn.$t $d, $0, $1, $2";
    case BC_SQRT: return estimates ? "sqrt.approx.ftz.f32 $d, $0" : "sqrt.rn.$t $d, $0";
    case BC_FLOOR: return "cvt.rmi.$t.$t $d, $0";
    case BC_CEIL: return "cvt.rpi.$t.$t $d, $0";
    case BC_TRUNC: return "cvt.rzi.$t.$t $d, $0";
    case BC_ROUND: return "cvt.rni.$t.$t $d, $0";
    case BC_ISNAN: return "setp.nan.$t $d, $0, $0";
    case BC_ISINF: return "testp.infinite.$t $d, $0";
    case BC_CASES_MATH: return estimate(op);

    case BC_AND: return "and.$b $d, $0, $1";
    case BC_OR: return "or.$b $d, $0, $1";
    case BC_XOR: return "xor.$b $d, $0, $1";
    case BC_NOT: return "not.$b $d, $0";
    case BC_SHL: return is_64 ? "cvt.u32.u64 %t, $1; shl.b64 $d, $0, %t" : "shl.b32 $d, $0, $1";
    case BC_SHR: return is_64 ? "cvt.u32.u64 %t, $1; shr.$t $d, $0, %t" : "shr.$t $d, $0, $1";
    case BC_ROTL: return "shf.l.wrap.b32 $d, $0, $0, $1";
    case BC_MULHI: return "mul.hi.$t $d, $0, $1";
    case BC_CLZ: return is_64 ? "clz.b64 %t, $0; cvt.u64.u32 $d, %t" : "clz.b32 $d, $0";
    case BC_CTZ:
        return is_64 ? "brev.b64 %w, $0; clz.b64 %t, %w; cvt.u64.u32 $d, %t"
                     : "brev.b32 %t, $0; clz.b32 $d, %t";
    case BC_POPCNT: return is_64 ? "popc.b64 %t, $0; cvt.u64.u32 $d, %t" : "popc.b32 $d, $0";
    case BC_BREV: return "brev.$b $d, $0";

    case BC_EQ: return is_bool ? "xor.pred %q, $0, $1; not.pred $d, %q" : "setp.eq.$t $d, $0, $1";
    case BC_NE:
        if (is_bool) return "xor.pred $d, $0, $1";
        return is_float ? "setp.neu.$t $d, $0, $1" : "setp.ne.$t $d, $0, $1";
    case BC_LT: return "setp.lt.$t $d, $0, $1";
    case BC_LE: return "setp.le.$t $d, $0, $1";

    case BC_FENCE: return ptx_has(w, PTX_VOLTA) ? "fence.acq_rel.gpu" : "membar.gl";
    case BC_WARP_ALL: return "vote.sync.all.pred $d, $0, $v";
    case BC_WARP_ANY: return "vote.sync.any.pred $d, $0, $v";
    case BC_WARP_BALLOT: return "vote.sync.ballot.b32 $d, $0, $v";
    case BC_WARP_MATCH: return "match.any.sync.b32 $d, $0, $v";
    case BC_WARP_SHFL: return "shfl.sync.idx.b32 $d, $0, $1, 31, $v";
    case BC_WARP_ADD: return "redux.sync.add.$t $d, $0, $v";
    case BC_WARP_MIN: return "redux.sync.min.$t $d, $0, $v";
    case BC_WARP_MAX: return "redux.sync.max.$t $d, $0, $v";
    case BC_WARP_SYNC: return "bar.warp.sync $v";
    case BC_BARRIER: return barrier(w, "bar.sync 0", "barrier.sync 0");
    case BC_BLOCK_ANY: return barrier(w, "bar.red.or.pred $d, 0, $0", "barrier.red.or.pred $d, 0, $0");
    case BC_BLOCK_ALL: return barrier(w, "bar.red.and.pred $d, 0, $0", "barrier.red.and.pred $d, 0, $0");

    /* Denied by the target, or written by another file. */
    case BC_COPYSIGN:
    case BC_RAND_U32:
    case BC_LOAD:
    case BC_STORE:
    case BC_CASES_ATOMIC:
    case BC_CASES_FLOW:
    case BC_CASES_NOT_ON_GPU: break;
    }
    return NULL;
}

/* ---- Hiding values from ptxas ----
 *
 * Some of its algebraic rules change results; docs/drivers.md lists them. It cannot know what constant memory
 * holds, so no rule matches a value that has been combined with a zero from there. */

enum { PTX_HOPPER = 90 };

/* Leaves the zero in `$x`. */
static void load_hidden_zero(ptx_writer *w, bool is_64) {
    if (!w->has_hidden_zero) ptx_write(w, ".const .align 8 .b64 zero = 0; .reg .b32 %k<3>; .reg .b64 %kd<3>");
    w->has_hidden_zero = true;
    w->extra = is_64 ? "%w" : "%t";
    ptx_write(w, is_64 ? "ld.const.b64 $x, [zero]" : "ld.const.b32 $x, [zero]");
}

static bool must_hide_operand(const ptx_writer *w, const bc_value *value) {
    bc_op op = w->inst->op;
    kvm_scalar type = value->type.scalar;
    /* ptxas may merge a conversion with a select of 1 or 0, and then take the float 1.0 for the integer 1. */
    if (op == BC_TO)
        return bc_is_int(type) && !bc_is_64(type) && bc_is_float(bc_scalar_of(w->code, w->inst->dst[0]));
    if (value->kind != BC_CONSTANT) return false;
    /* Where it may contract, it decides `x * x >= 0` and the like from ranges that leave out NaN. */
    if (op == BC_LT || op == BC_LE) return type == KVM_F32 && w->kernel->function->fast;
    /* Its rules for clamps and selects look for these literals. A branch around a copy is a select too. */
    bool is_clamp = (op == BC_MIN || op == BC_MAX) && bc_is_float(type);
    if (op != BC_COPY && op != BC_SELECT && !is_clamp) return false;
    bool is_negative_zero = bc_is_float(type) && value->bits == bc_type_mask(type) / 2 + 1;
    return is_negative_zero || bc_gpu_looks_like_one(value);
}

/* ptxas moves the sum out of loops if the operand is a literal, and else can often fuse it. */
static void hide_operand(ptx_writer *w, unsigned k, const bc_value *value) {
    static const char *const registers[2][PTX_OPERANDS] = {{"%k0", "%k1", "%k2"}, {"%kd0", "%kd1", "%kd2"}};
    bool is_64 = bc_is_64(value->type.scalar);
    const char *bits = value->kind == BC_CONSTANT ? bc_sprintf(w->arena, "0x%" PRIX64, value->bits)
                                                  : w->values[w->inst->src[k]].text;
    load_hidden_zero(w, is_64);
    w->replaced[k] = registers[is_64][k];
    PTX_PRINT(w, "\tadd.u%d %s, %s, %s;\n", is_64 ? 64 : 32, w->replaced[k], w->extra, bits);
}

/* ptxas takes `abs` to be never negative. From Hopper on, it also fuses two minima or maxima into one
 * instruction, and loses an operand's negation on the way. Adding the zero often fuses with what follows. */
static bool must_hide_result(const ptx_writer *w) {
    bc_op op = w->inst->op;
    if (op == BC_ABS) return bc_is_signed(w->type);
    return (op == BC_MIN || op == BC_MAX) && bc_is_int(w->type) && !bc_is_64(w->type) &&
           ptx_has(w, PTX_HOPPER);
}

void ptx_write_operation(ptx_writer *w) {
    w->type = w->inst->src_count ? bc_scalar_of(w->code, w->inst->src[0]) : KVM_NO_TYPE;
    const char *pattern = select_pattern(w);
    if (!pattern) bc_throw(w->arena, KVM_ERROR_STATE);
    for (unsigned k = 0; k < w->inst->src_count && k < PTX_OPERANDS; k++) {
        const bc_value *value = &w->code->values.at[w->inst->src[k]];
        if (must_hide_operand(w, value)) hide_operand(w, k, value);
    }
    ptx_write(w, pattern);
    memset(w->replaced, 0, sizeof w->replaced);
    if (must_hide_result(w)) {
        load_hidden_zero(w, bc_is_64(w->type));
        ptx_write(w, "add.$t $d, $d, $x");
    }
}
