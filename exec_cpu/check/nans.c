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
static chk_text name_operation(const bc_code *code, const chk_nan *nan) {
    const bc_inst *inst = nan->inst;
    bc_op op = inst->op == BC_ATOMIC_ADD ? BC_ADD : inst->op;
    kvm_scalar type = bc_scalar_of(code, inst->src[0]);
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

static void describe_array(const chk_memory *memory, uint64_t cell, const char *fate, kvm_error *error) {
    const char *name = memory->value->name ? memory->value->name : "array";
    bool is_known = cell != UNKNOWN_CELL;
    bc_fail(error, KVM_ERROR_TRAP, "a NaN came in with the array '%.100s'%s%s, and is %s", name,
            is_known ? ", in " : "", is_known ? chk_name_cell(memory, cell).text : "", fate);
    bc_hint(error, "it was there already: look at the input, and check the work that wrote it");
}

/* The start of a message, up to the NaN's fate. */
static chk_text name_argument(const bc_param *param) {
    chk_text name;
    (void)snprintf(name.text, sizeof name.text, "a NaN came in with the argument '%.100s', and is ",
                   param->name);
    return name;
}

const char *chk_fate_of_argument(const kvm_error *error, const bc_function *kernel, const bc_param *param) {
    chk_text start = name_argument(param);
    size_t length = strlen(start.text);
    bool matches = !strcmp(error->function, kernel->name) && !strncmp(error->message, start.text, length);
    return matches ? error->message + length : NULL;
}

void chk_describe_nan(const bc_kernel *kernel, const chk_nan *nan, const chk_memory *memory, const char *fate,
                      kvm_error *error) {
    switch (nan->kind) {
    case CHK_NAN_OF_OPERANDS:
        bc_fail(error, KVM_ERROR_TRAP, "%s makes a NaN, which is %s", name_operation(&kernel->code, nan).text,
                fate);
        break;
    case CHK_NAN_OF_TOTAL:
        bc_fail(error, KVM_ERROR_TRAP, "%s of inf and -inf makes a NaN, which is %s",
                bc_op_name(nan->inst->op), fate);
        break;
    case CHK_NAN_OF_LITERAL: bc_fail(error, KVM_ERROR_TRAP, "the constant nan is %s", fate); break;
    case CHK_NAN_OF_ARGUMENT: {
        uint32_t param = bc_find_param(kernel, (bc_ref)nan->operands[0]).param;
        bc_fail(error, KVM_ERROR_TRAP, "%s%s", name_argument(&kernel->function->params.at[param]).text, fate);
        bc_hint(error, "look at how the caller works that argument out");
        return;
    }
    case CHK_NAN_OF_ARRAY: describe_array(memory, nan->operands[0], fate, error); return;
    }
    bc_hint(error, "if this NaN is meant, check only for races");
}

/* `use` stores or converts the NaN. */
static _Noreturn void report(chk_launch *l, const chk_nan *nan, const bc_inst *use, uint32_t thread,
                             const char *verb, const char *object) {
    const bc_kernel *kernel = l->program->kernel;
    char fate[sizeof l->error->message];
    (void)snprintf(fate, sizeof fate, "%s %s at %s", verb, object, chk_name_place(kernel, use).text);
    chk_describe_nan(kernel, nan, nan->kind == CHK_NAN_OF_ARRAY ? memory_of(l, nan->inst) : NULL, fate,
                     l->error);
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

unsigned chk_find_nan_operand(const bc_code *code, const chk_nan *made) {
    const bc_inst *inst = made->inst;
    if (inst->op == BC_SELECT) return made->operands[0] ? 1 : 2;
    bool is_remainder = inst->op == BC_UNDEFINED_REMAINDER && bc_is_constant(code, inst->src[2]);
    for (unsigned k = 0; k < count_operands(inst) - is_remainder; k++)
        if (chk_is_nan(bc_scalar_of(code, inst->src[k]), made->operands[k])) return k;
    return BC_NONE;
}

static chk_nan find_source(const chk_launch *l, const chk_step *step, uint32_t thread) {
    const bc_inst *inst = step->inst;
    if (step->is_round_trip) return chk_nan_in(l, step, 0, thread);
    if (step->word)
        return (chk_nan){.inst = step->word, .kind = CHK_NAN_OF_ARRAY, .operands = {UNKNOWN_CELL}};
    chk_nan made = {.inst = inst, .kind = CHK_NAN_OF_OPERANDS};
    for (unsigned k = 0; k < count_operands(inst); k++) made.operands[k] = *chk_at(l, step->src[k], thread);
    unsigned source = chk_find_nan_operand(code_of(l), &made);
    return source == BC_NONE ? made : chk_nan_in(l, step, source, thread);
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
