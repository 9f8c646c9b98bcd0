#include "bytecode/analysis/strides.h"

static bool has_stride(const uint32_t *values, const uint32_t *present, uint32_t count, bc_stride stride) {
    for (uint32_t at = 0; at < count; at++) {
        uint32_t place = at % stride.run;
        bool holds_thread = present[at / BC_WARP_SIZE] >> at % BC_WARP_SIZE & 1;
        if (holds_thread && values[at] != values[at - place] + stride.slope * place) return false;
    }
    return true;
}

bc_stride bc_measure_stride(const uint32_t *values, const uint32_t *present, uint32_t count,
                            const uint32_t *runs) {
    for (; *runs; runs++)
        for (bc_stride stride = {*runs, 0}; stride.slope <= 1; stride.slope++)
            if (has_stride(values, present, count, stride)) return stride;
    return BC_SCATTERED;
}

/* Of an operation on 32-bit integers, some of which rise. */
static bool find_slope(const bc_code *code, const bc_inst *inst, const bc_stride *strides, uint32_t *slope) {
    bc_ref x = inst->src[0], y = inst->src[inst->src_count - 1];
    uint32_t a = strides[x].slope, b = strides[y].slope;
    uint32_t x_bits = (uint32_t)code->values.at[x].bits, y_bits = (uint32_t)code->values.at[y].bits;
    switch (inst->op) {
    case BC_COPY:
    case BC_BITS:
    case BC_TO: *slope = a; return true;
    case BC_ADD: *slope = a + b; return true;
    case BC_SUB: *slope = a - b; return true;
    case BC_NEG:
    case BC_NOT: *slope = -a; return true;
    case BC_SELECT: *slope = b; return strides[inst->src[1]].slope == b;
    case BC_SHL: *slope = a << y_bits % 32; return bc_is_constant(code, y);
    case BC_MUL: *slope = a ? a * y_bits : b * x_bits; return bc_is_constant(code, a ? y : x);
    default: return false;
    }
}

bc_stride bc_stride_of_result(const bc_code *code, const bc_inst *inst, const bc_stride *strides) {
    bc_stride stride = BC_UNIFORM;
    bool rises = false;
    for (unsigned k = 0; k < inst->src_count; k++) {
        bc_stride operand = strides[inst->src[k]];
        if (operand.run && operand.run < stride.run) stride.run = operand.run;
        rises |= operand.slope != 0;
    }
    if (stride.run == UINT32_MAX && !rises) return stride;
    kvm_scalar type = bc_scalar_of(code, inst->dst[0]);
    if (stride.run == 1 || (type != KVM_I32 && type != KVM_U32) || inst->dst_count > 1) return BC_SCATTERED;
    return !rises || find_slope(code, inst, strides, &stride.slope) ? stride : BC_SCATTERED;
}

/* What holds for a register whichever of two assignments it has. Returns whether that is less than before. */
static bool weaken(bc_stride *known, bc_stride other) {
    bc_stride before = *known;
    if (before.run && before.slope != other.slope)
        *known = BC_SCATTERED;
    else if (!before.run || other.run < before.run)
        *known = other;
    return before.run && known->run != before.run;
}

void bc_find_strides(const bc_code *code, const bc_lanes *lanes, const uint32_t *assignments,
                     bc_stride_rule *rule, const void *tier, bc_stride *strides) {
    /* A long chain of variables could take a round for each. */
    enum { MOST_ROUNDS = 6 };
    /* A register's first assignment comes before any read, so only a later one calls for another round. */
    for (unsigned round = 1, has_weakened = true; has_weakened; round++) {
        has_weakened = false;
        for (uint32_t i = 0; i < code->insts.count; i++) {
            const bc_inst *inst = &code->insts.at[i];
            for (unsigned k = 0; k < inst->dst_count; k++) {
                bc_ref v = inst->dst[k];
                bool gives_up = round > MOST_ROUNDS && lanes->varies[v] && assignments[v] != i;
                bool is_masked = lanes->masked_results[i] >> k & 1;
                has_weakened |=
                    weaken(&strides[v], gives_up || is_masked ? BC_SCATTERED : rule(tier, inst, strides));
            }
        }
    }
}
