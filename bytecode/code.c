#include "bytecode/code.h"

#include "bytecode/eval.h"
#include "bytecode/report.h"

#include <stdio.h>

const char *const bc_builtin_names[BC_BUILTIN_LIMIT] = {"gid", "lid", "bid", "bdim", "gdim", "lane", "warp"};

bc_ref bc_add_value(bc_code *code, bc_value value) {
    bc_ref ref = code->values.count;
    unsigned components = bc_component_count(value.type);
    BC_PUSH(code->arena, code->values, value);
    value.type.components = 1;
    for (value.component = 1; value.component <= components; value.component++)
        BC_PUSH(code->arena, code->values, value);
    return ref;
}

bc_ref bc_add_register(bc_code *code, kvm_type type, const char *name) {
    return bc_add_value(code, (bc_value){.type = type, .kind = BC_REGISTER, .name = name});
}

static bc_ref intern(bc_code *code, bc_value value) {
    uint64_t key[] = {(uint64_t)value.kind << 8 | value.type.scalar, value.bits};
    uint32_t *slot = bc_map_slot(code->arena, &code->interned, key, sizeof key);
    if (!*slot) *slot = bc_add_value(code, value) + 1;
    return *slot - 1;
}

bc_ref bc_constant(bc_code *code, kvm_scalar type, uint64_t bits) {
    return intern(
        code,
        (bc_value){.type = bc_scalar_type(type), .kind = BC_CONSTANT, .bits = bits & bc_type_mask(type)});
}

bc_ref bc_builtin_value(bc_code *code, bc_builtin builtin) {
    kvm_type type = bc_vector_type(KVM_U32, builtin < BC_LANE ? 3 : 1);
    return intern(
        code,
        (bc_value){.type = type, .kind = BC_BUILTIN, .bits = builtin, .name = bc_builtin_names[builtin]});
}

bc_ref bc_table_value(bc_code *code, uint32_t table, kvm_type type, const char *name) {
    return intern(code, (bc_value){.type = type, .kind = BC_TABLE, .bits = table, .name = name});
}

bc_inst *bc_add_inst(bc_code *code, bc_op op, unsigned dst_count, unsigned src_count, bc_loc loc) {
    bc_ref *operands = BC_NEW(code->arena, bc_ref, (size_t)dst_count + src_count);
    BC_PUSH(code->arena, code->insts,
            (bc_inst){.op = (uint16_t)op,
                      .dst_count = (uint16_t)dst_count,
                      .src_count = (uint16_t)src_count,
                      .loc = loc,
                      .dst = operands,
                      .src = operands + dst_count,
                      .text = bc_op_is(op, BC_IS_TEXT) ? "" : NULL});
    return &code->insts.at[code->insts.count - 1];
}

bc_inst *bc_add_copy(bc_code *code, const bc_inst *inst) {
    bc_inst *copy = bc_add_inst(code, inst->op, inst->dst_count, inst->src_count, inst->loc);
    copy->is_counted = inst->is_counted;
    copy->is_cold = inst->is_cold;
    copy->aux = inst->aux;
    copy->origin = inst->origin;
    copy->text = inst->text;
    memcpy(copy->dst, inst->dst, inst->dst_count * sizeof *inst->dst);
    memcpy(copy->src, inst->src, inst->src_count * sizeof *inst->src);
    return copy;
}

bool bc_contains(const bc_code *code, bc_op op) {
    BC_EACH (const bc_inst, inst, code->insts)
        if (inst->op == op) return true;
    return false;
}

void bc_compact(bc_code *code) {
    uint32_t kept = 0;
    BC_EACH (bc_inst, inst, code->insts)
        if (inst->op != BC_NOP) code->insts.at[kept++] = *inst;
    code->insts.count = kept;
}

uint32_t *bc_partners(bc_arena *arena, const bc_code *code) {
    uint32_t *partners = BC_NEW(arena, uint32_t, code->insts.count);
    struct {
        uint32_t start, arm, loop;
    } open[BC_MAX_LOWERED_NESTING + 1], *top = open;
    top->start = top->arm = top->loop = 0;
    for (uint32_t i = 0; i < code->insts.count; i++) {
        bc_op op = code->insts.at[i].op;
        if (op == BC_IF || op == BC_LOOP || op == BC_FOR) {
            top++;
            top->start = top->arm = i;
            top->loop = op == BC_IF ? top[-1].loop : i;
        } else if (op == BC_ELSE_IF || op == BC_THEN || op == BC_ELSE) {
            partners[top->arm] = i;
            top->arm = i;
        } else if (op == BC_END && top > open) {
            partners[top->arm] = i;
            partners[i] = top->start;
            top--;
        } else if (op == BC_BREAK || op == BC_CONTINUE) {
            partners[i] = top->loop;
        }
    }
    return partners;
}

uint32_t *bc_find_assignments(bc_arena *arena, const bc_code *code) {
    uint32_t *assignments = BC_NEW(arena, uint32_t, code->values.count);
    for (bc_ref value = 0; value < code->values.count; value++) assignments[value] = BC_NEVER_ASSIGNED;
    for (uint32_t i = 0; i < code->insts.count; i++)
        for (unsigned k = 0; k < code->insts.at[i].dst_count; k++) {
            uint32_t *at = &assignments[code->insts.at[i].dst[k]];
            *at = *at == BC_NEVER_ASSIGNED ? i : BC_ASSIGNED_OFTEN;
        }
    return assignments;
}

bool bc_has_variables(const bc_code *code) {
    bc_arena *scratch = bc_arena_child(code->arena);
    const uint32_t *assignments = bc_find_assignments(scratch, code);
    bool found = false;
    for (bc_ref v = 0; v < code->values.count; v++) found |= assignments[v] == BC_ASSIGNED_OFTEN;
    bc_arena_free(scratch);
    return found;
}

uint32_t *bc_count_uses(bc_arena *arena, const bc_code *code) {
    uint32_t *uses = BC_NEW(arena, uint32_t, code->values.count);
    BC_EACH (const bc_inst, inst, code->insts)
        for (unsigned k = 0; k < inst->src_count; k++) uses[inst->src[k]]++;
    return uses;
}

bc_value_text bc_value_name(const bc_code *code, bc_ref ref) {
    static const char *const components[] = {"", ".x", ".y", ".z", ".w"};
    const bc_value *value = &code->values.at[ref];
    bc_value_text name;
    if (value->kind == BC_CONSTANT)
        (void)snprintf(name.text, sizeof name.text, "%s",
                       bc_format_number(value->type.scalar, value->bits).text);
    else if (value->name)
        (void)snprintf(name.text, sizeof name.text, "%.90s%s", value->name, components[value->component]);
    else
        (void)snprintf(name.text, sizeof name.text, "%%%u%s", ref - value->component,
                       components[value->component]);
    return name;
}
