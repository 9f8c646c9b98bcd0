#include "exec_cpu/check/nans.h"

#include "bytecode/marks.h"
#include "bytecode/report.h"

#include <stdio.h>

/* The cell of a NaN that came from a shader's block of words. */
#define UNKNOWN_CELL UINT64_MAX

static const bc_code *code_of(const chk_launch *l) {
    return &l->program->kernel->code;
}

static bool is_argument(const bc_code *code, bc_ref ref) {
    BC_EACH (const bc_ref, param, code->params)
        if (*param == ref) return true;
    return false;
}

chk_nan chk_nan_in(const chk_launch *l, const chk_step *step, unsigned operand, uint32_t thread) {
    bc_ref ref = step->inst->src[operand];
    if (bc_is_constant(code_of(l), ref)) return (chk_nan){.inst = step->inst, .kind = CHK_NAN_OF_LITERAL};
    if (!step->src[operand].varies && is_argument(code_of(l), ref))
        return (chk_nan){.inst = step->inst, .kind = CHK_NAN_OF_ARGUMENT, .operands = {ref}};
    return l->nans[chk_lane(step->src[operand], thread)];
}

void chk_set_nan(chk_launch *l, const chk_step *step, uint32_t thread, chk_nan nan) {
    if (!l->nans) l->nans = chk_take(l, l->program->frame_lanes, sizeof *l->nans);
    l->nans[chk_lane(step->dst, thread)] = nan;
}

static unsigned count_operands(const bc_inst *inst) {
    return inst->src_count - bc_op_is(inst->op, BC_IS_MATH);
}

/* ---- Reports ---- */

static const chk_memory *memory_of(const chk_launch *l, const bc_inst *access) {
    return &l->memories[l->program->operands[access->src[0]].offset];
}

/* "0.0 / 0.0", "sqrt(-1.0)" */
static chk_text name_operation(const chk_launch *l, const chk_nan *nan) {
    const bc_inst *inst = nan->inst;
    bc_op op = inst->op == BC_ATOMIC_ADD ? BC_ADD : inst->op;
    kvm_scalar type = bc_scalar_of(code_of(l), inst->src[0]);
    bc_number_text shown[3];
    for (unsigned k = 0; k < BC_COUNT(shown); k++) shown[k] = bc_format_number(type, nan->operands[k]);
    const char *sign = op == BC_ADD   ? "+"
                       : op == BC_SUB ? "-"
                       : op == BC_MUL ? "*"
                       : op == BC_DIV ? "/"
                                      : NULL;
    unsigned count = count_operands(inst);
    if (op == BC_UNDEFINED_REMAINDER && chk_is_nan(type, nan->operands[2])) sign = "%";
    chk_text name;
    if (sign)
        (void)snprintf(name.text, sizeof name.text, "%s %s %s", shown[0].text, sign, shown[1].text);
    else
        (void)snprintf(name.text, sizeof name.text, "%s(%s%s%s%s%s)", bc_op_name(op), shown[0].text,
                       count > 1 ? ", " : "", count > 1 ? shown[1].text : "", count > 2 ? ", " : "",
                       count > 2 ? shown[2].text : "");
    return name;
}

static void describe_array(chk_launch *l, const chk_nan *nan, const char *fate) {
    const chk_memory *memory = memory_of(l, nan->inst);
    const char *name = memory->value->name ? memory->value->name : "array";
    bool is_known = nan->operands[0] != UNKNOWN_CELL;
    bc_fail(l->error, KVM_ERROR_TRAP, "a NaN came in with the array '%.100s'%s%s, and is %s", name,
            is_known ? ", in " : "", is_known ? chk_name_cell(memory, nan->operands[0]).text : "", fate);
    bc_hint(l->error, "it was there before this launch: look at the input, and check the work that wrote it");
}

static void describe_argument(chk_launch *l, const chk_nan *nan, const char *fate) {
    const bc_kernel *kernel = l->program->kernel;
    uint32_t param = bc_find_param(kernel, (bc_ref)nan->operands[0]).param;
    bc_fail(l->error, KVM_ERROR_TRAP, "a NaN came in with the argument '%.100s', and is %s",
            kernel->function->params.at[param].name, fate);
    bc_hint(l->error, "look at how the caller works that argument out");
}

/* `use` stores or converts the NaN. */
static _Noreturn void report(chk_launch *l, const chk_nan *nan, const bc_inst *use, uint32_t thread,
                             const char *verb, const char *object) {
    char fate[sizeof l->error->message];
    (void)snprintf(fate, sizeof fate, "%s %s at %s", verb, object, chk_name_place(l, use).text);
    switch (nan->kind) {
    case CHK_NAN_OF_OPERANDS:
        bc_fail(l->error, KVM_ERROR_TRAP, "%s makes a NaN, which is %s", name_operation(l, nan).text, fate);
        break;
    case CHK_NAN_OF_TOTAL:
        bc_fail(l->error, KVM_ERROR_TRAP, "%s of inf and -inf makes a NaN, which is %s",
                bc_op_name(nan->inst->op), fate);
        break;
    case CHK_NAN_OF_LITERAL: bc_fail(l->error, KVM_ERROR_TRAP, "the constant nan is %s", fate); break;
    case CHK_NAN_OF_ARGUMENT: describe_argument(l, nan, fate); break;
    case CHK_NAN_OF_ARRAY: describe_array(l, nan, fate); break;
    }
    if (!l->error->hint[0]) bc_hint(l->error, "if this NaN is meant, check only for races");
    chk_trap(l, nan->kind == CHK_NAN_OF_ARGUMENT ? use : nan->inst, thread);
}

void chk_report_stored_nan(chk_launch *l, const chk_step *access, uint32_t thread, uint64_t cell,
                           chk_nan nan) {
    report(l, &nan, access->inst, thread, access->inst->op == BC_ATOMIC_ADD ? "added to" : "stored in",
           chk_name_cell(&l->memories[access->array], cell).text);
}

static _Noreturn void report_conversion(chk_launch *l, const chk_step *step, uint32_t thread) {
    chk_nan nan = chk_nan_in(l, step, 0, thread);
    if (!step->word) report(l, &nan, step->inst, thread, "converted to", bc_scalar_name(step->result));
    const char *name = memory_of(l, step->word)->value->name;
    report(l, &nan, step->word, thread, "stored in", name ? name : "array");
}

/* ---- Pure steps ---- */

static bool has_nan(kvm_scalar type, const uint64_t *lanes) {
    uint64_t size = type == KVM_F32 ? INT32_MAX : INT64_MAX, signs = 0;
    uint64_t infinity = type == KVM_F32 ? 0x7f800000 : 0x7ff0000000000000;
    for (unsigned lane = 0; lane < CHK_WARP; lane++) signs |= infinity - (lanes[lane] & size);
    return signs >> 63;
}

static chk_nan find_source(const chk_launch *l, const chk_step *step, uint32_t thread) {
    const bc_inst *inst = step->inst;
    if (step->is_round_trip) return chk_nan_in(l, step, 0, thread);
    if (step->word)
        return (chk_nan){.inst = step->word, .kind = CHK_NAN_OF_ARRAY, .operands = {UNKNOWN_CELL}};
    if (inst->op == BC_SELECT) return chk_nan_in(l, step, *chk_at(l, step->src[0], thread) ? 1 : 2, thread);
    chk_nan made = {.inst = inst, .kind = CHK_NAN_OF_OPERANDS};
    for (unsigned k = 0; k < count_operands(inst); k++) {
        made.operands[k] = *chk_at(l, step->src[k], thread);
        if (k == 2 && inst->op == BC_UNDEFINED_REMAINDER && bc_is_constant(code_of(l), inst->src[k])) break;
        if (chk_is_nan(step->type, made.operands[k])) return chk_nan_in(l, step, k, thread);
    }
    return made;
}

void chk_follow_nans(chk_launch *l, const chk_step *step, uint32_t warp, const uint64_t *results) {
    bool converts = !bc_is_float(step->result);
    kvm_scalar type = converts ? step->type : step->result;
    const uint64_t *lanes = converts ? chk_at(l, step->src[0], warp * CHK_WARP) : results;
    if (!has_nan(type, lanes)) return;
    CHK_EACH_IN_WARP (thread, l, warp) {
        if (!chk_is_nan(type, lanes[thread % CHK_WARP])) continue;
        if (converts && (step->word || !step->is_round_trip)) report_conversion(l, step, thread);
        chk_set_nan(l, step, thread, find_source(l, step, thread));
    }
}
