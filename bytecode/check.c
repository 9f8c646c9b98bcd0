#include "bytecode/check.h"

#include "bytecode/analysis/flow.h"
#include "bytecode/analysis/loops.h"
#include "bytecode/op_cases.h"

typedef struct checker {
    const bc_kernel *kernel;
    const bc_code *code;
    const bc_target *target;
    bc_form form;
    bc_arena *scratch;
} checker;

/* ---- Nesting and operand lists, on which all else relies ---- */

static const char *judge_operands(const bc_code *code, const bc_inst *inst) {
    if (inst->op >= BC_OP_LIMIT || !bc_ops[inst->op].mnemonic) return "an unknown opcode";
    if (bc_op_is(inst->op, BC_IS_TEXT) && !inst->text) return "a missing text";
    for (unsigned k = 0; k < (unsigned)inst->dst_count + inst->src_count; k++) {
        bc_ref ref = k < inst->dst_count ? inst->dst[k] : inst->src[k - inst->dst_count];
        if (ref >= code->values.count) return "an operand that is no value";
        if (bc_component_count(bc_type_of(code, ref))) return "a vector";
        if (k < inst->dst_count && !bc_is_register(code, ref) && inst->op != BC_SHARED &&
            inst->op != BC_LOCAL)
            return "a result that is no register";
    }
    return NULL;
}

static bc_breach check_structure(const bc_code *code) {
    bc_op open[BC_MAX_LOWERED_NESTING + 1] = {BC_NOP}; /* what started each open arm or loop */
    uint32_t depth = 0, loops = 0;
    for (uint32_t i = 0; i < code->insts.count; i++) {
        bc_op op = code->insts.at[i].op;
        const char *what = judge_operands(code, &code->insts.at[i]);
        if (what) return (bc_breach){what, i};
        if (op == BC_IF || op == BC_LOOP) {
            if (depth == BC_MAX_LOWERED_NESTING) return (bc_breach){"too many levels", i};
            open[++depth] = op;
            loops += op == BC_LOOP;
        } else if (op == BC_ELSE || op == BC_ELSE_IF || op == BC_THEN) {
            if (open[depth] != (op == BC_THEN ? BC_ELSE_IF : BC_IF))
                return (bc_breach){"an arm with no `if`", i};
            open[depth] = op == BC_THEN ? BC_IF : op;
        } else if (op == BC_END) {
            if (!depth) return (bc_breach){"an `end` that ends nothing", i};
            loops -= open[depth--] == BC_LOOP;
        } else if ((op == BC_BREAK || op == BC_CONTINUE) && !loops) {
            return (bc_breach){"a jump outside any loop", i};
        }
    }
    return (bc_breach){depth ? "a missing `end`" : NULL, code->insts.count - 1};
}

/* ---- One instruction ---- */

static bool is_kept(const checker *c, const bc_inst *inst) {
    return inst->src_count && c->target->keeps &&
           c->target->keeps(inst->op, bc_scalar_of(c->code, inst->src[0]), c->kernel->function->fast);
}

static bool may_appear(const checker *c, const bc_inst *inst) {
    bool is_kernel = c->kernel->function->kind == KVM_KERNEL;
    if (!is_kernel && bc_op_is(inst->op, BC_IS_THREAD)) return false;
    switch ((bc_op)inst->op) {
    case BC_VEC:
    case BC_DOT:
    case BC_ALL:
    case BC_ANY:
    case BC_FOR:
    case BC_NOP:
    case BC_FAULTY: return false;
    case BC_CASES_HOST: return !is_kernel;
    case BC_ELSE_IF:
    case BC_THEN: return c->form < BC_FORM_UNCHAINED;
    case BC_GT:
    case BC_GE:
    case BC_STOP_GRADIENT:
    case BC_RAND_SEED:
    case BC_RAND_F32:
    case BC_WARP_UNIQUE:
    case BC_WARP_SHFL_UP:
    case BC_WARP_SHFL_DOWN:
    case BC_WARP_SHFL_XOR: return c->form < BC_FORM_EXPANDED;
    case BC_CASES_MATH:
    case BC_RAND_U32: return c->form < BC_FORM_EXPANDED || is_kept(c, inst);
    case BC_SHARED:
    case BC_LOCAL: return c->form < BC_FORM_LOWERED;
    case BC_LEN: return c->form < BC_FORM_THREADED;
    case BC_STEP_UP:
    case BC_STEP_DOWN: return c->form < BC_FORM_BOUNDED;
    case BC_CASES_CHECKS: return c->form < BC_FORM_LOCKSTEP;
    case BC_NOTE_TRAP: return c->form == BC_FORM_LOCKSTEP;
    case BC_PRINT: return c->form < BC_FORM_BOUNDED;
    case BC_WARP_ACTIVE:
    case BC_WARP_SCAN:
    case BC_BLOCK_ADD:
    case BC_BLOCK_MIN:
    case BC_BLOCK_MAX:
    case BC_BLOCK_FIRST:
    case BC_BLOCK_SCAN: return c->form < BC_FORM_GPU;
    case BC_CASES_BASIC:
    case BC_CASES_FLOW:
    case BC_CASES_ATOMIC:
    case BC_LOAD:
    case BC_STORE:
    case BC_FENCE:
    case BC_WARP_ALL:
    case BC_WARP_ANY:
    case BC_WARP_BALLOT:
    case BC_WARP_MATCH:
    case BC_WARP_SHFL:
    case BC_WARP_ADD:
    case BC_WARP_MIN:
    case BC_WARP_MAX:
    case BC_WARP_SYNC:
    case BC_BARRIER:
    case BC_BLOCK_ANY:
    case BC_BLOCK_ALL: break;
    }
    return true;
}

/* `own` is the type that the signature's first T stands for, once there has been one. */
static bool fits_letter(const checker *c, bc_op op, char letter, kvm_scalar type, kvm_scalar *own) {
    if (letter == 'T' && !*own) *own = type;
    if (letter == 'C' && c->form < BC_FORM_EXPANDED) return bc_is_int(type);
    switch (letter) {
    case 'T':
    case 'C': return type == *own && (bc_ops[op].types >> type & 1);
    case 'B':
    case 'b': return type == KVM_BOOL;
    case 'U':
    case 'u': return type == KVM_U32;
    case 'F':
    case 'f': return type == KVM_F32;
    case 'q': return type == KVM_U64;
    default: return BC_TYPES_ANY >> type & 1;
    }
}

static bool fits_signature(const checker *c, const bc_inst *inst) {
    const char *results = bc_ops[inst->op].signature, *operands = strchr(results, ':') + 1;
    unsigned extra = c->form >= BC_FORM_LOCKSTEP && bc_op_is(inst->op, BC_IS_WARP);
    if (inst->dst_count != operands - 1 - results || inst->src_count != strlen(operands) + extra)
        return false;
    kvm_scalar own = KVM_NO_TYPE;
    for (unsigned k = 0; k < inst->dst_count; k++)
        if (!fits_letter(c, inst->op, results[k], bc_scalar_of(c->code, inst->dst[k]), &own)) return false;
    for (unsigned k = 0; operands[k]; k++) {
        kvm_type type = bc_type_of(c->code, inst->src[k]);
        if (type.rank || !fits_letter(c, inst->op, operands[k], type.scalar, &own)) return false;
    }
    return inst->op != BC_BITS || bc_is_64(own) == bc_is_64(bc_scalar_of(c->code, inst->dst[0]));
}

static bool fits_access(const checker *c, const bc_inst *inst) {
    if (!inst->src_count) return false;
    kvm_type array = bc_type_of(c->code, inst->src[0]);
    bool is_flat = c->form >= BC_FORM_CHECKED;
    unsigned indices = is_flat ? 1 : array.rank, values = bc_access_value_count(inst->op);
    if (!array.rank || inst->src_count != 1 + indices + values) return false;
    if (bc_access_component(inst) >= array.components) return false;
    for (unsigned k = 1; k < inst->src_count; k++) {
        kvm_scalar type = bc_scalar_of(c->code, inst->src[k]);
        if (k > indices ? type != bc_widened(array.scalar)
                        : !bc_is_int(type) || (is_flat && bc_is_signed(type)))
            return false;
    }
    if (!inst->dst_count) return values > 0;
    return inst->dst_count == 1 && bc_scalar_of(c->code, inst->dst[0]) == bc_widened(array.scalar);
}

static bool has_right_types(const checker *c, const bc_inst *inst) {
    const bc_code *code = c->code;
    bc_op op = inst->op;
    if (op == BC_COPY && inst->src_count && bc_type_of(code, inst->src[0]).rank)
        return c->kernel->function->kind != KVM_KERNEL;
    if (*bc_ops[op].signature) return fits_signature(c, inst);
    if (bc_op_is(op, BC_IS_ACCESS)) return fits_access(c, inst);
    if (op == BC_BREAK || op == BC_CONTINUE)
        return !inst->src_count || (inst->src_count == 1 && bc_scalar_of(code, inst->src[0]) == KVM_BOOL);
    if (op == BC_RETURN) return !inst->src_count || c->kernel->function->kind != KVM_KERNEL;
    if (op == BC_LEN) return inst->src_count == 1 && inst->aux < bc_type_of(code, inst->src[0]).rank;
    if (op == BC_CHECK_INDEX)
        return inst->src_count > 2 && !bc_is_signed(bc_scalar_of(code, inst->src[0])) &&
               bc_scalar_of(code, inst->src[0]) == bc_scalar_of(code, inst->src[1]);
    return true;
}

static const char *judge(const checker *c, const bc_inst *inst) {
    if (!may_appear(c, inst)) return "an instruction that should be gone";
    if (!has_right_types(c, inst)) return "operands of the wrong number or type";
    for (unsigned k = 0; c->form >= BC_FORM_LOWERED && k < inst->src_count; k++) {
        const bc_value *value = &c->code->values.at[inst->src[k]];
        if (value->kind == BC_BUILTIN && value->bits == BC_BDIM) return "a `bdim` that is no constant";
    }
    return NULL;
}

/* ---- Paths ---- */

static bc_breach check_assignments(const checker *c) {
    const bc_code *code = c->code;
    const uint32_t *assignments = bc_find_assignments(c->scratch, code);
    BC_EACH (const bc_ref, param, code->params)
        for (uint32_t i = 0; assignments[*param] != BC_NEVER_ASSIGNED && i < code->insts.count; i++)
            for (unsigned k = 0; k < code->insts.at[i].dst_count; k++)
                if (code->insts.at[i].dst[k] == *param) return (bc_breach){"an assignment to a parameter", i};
    if (c->form >= BC_FORM_LOCKSTEP) return (bc_breach){0};

    const bc_flow *flow = bc_build_flow(c->scratch, code);
    const bool *unassigned = bc_find_unassigned(flow);
    for (uint32_t i = 0; i < code->insts.count; i++)
        for (unsigned k = 0; flow->reached[i] && k < code->insts.at[i].src_count; k++)
            if (unassigned[bc_operand_node(flow, i, k)])
                return (bc_breach){"a register that some path leaves unassigned", i};
    return (bc_breach){0};
}

static bc_breach check_loops(const checker *c) {
    bc_loops loops = bc_find_loops(c->scratch, c->code);
    BC_EACH (const bc_loop_facts, loop, loops.all)
        if (c->code->insts.at[loop->first].is_counted && loop->repeats && !loop->counter)
            return (bc_breach){"a `for` that is no longer counted", loop->first};
    return (bc_breach){0};
}

bc_breach bc_check(const bc_kernel *kernel, const bc_target *target, bc_target_rules rules, bc_form form) {
    const bc_code *code = &kernel->code;
    checker c = {kernel, code, target, form, bc_arena_child(code->arena)};
    bc_breach breach = check_structure(code);
    for (uint32_t i = 0; !breach.what && i < code->insts.count; i++) {
        const char *what = judge(&c, &code->insts.at[i]);
        breach = (bc_breach){
            what || !rules.judge ? what : rules.judge(rules.context, form, &code->insts.at[i]), i};
    }
    if (!breach.what && form >= BC_FORM_LOWERED) breach = check_assignments(&c);
    if (!breach.what && form >= BC_FORM_LOWERED && form < BC_FORM_BOUNDED) breach = check_loops(&c);
    bc_arena_free(c.scratch);
    return breach;
}
