/* Loads from tables that need no memory: those with a constant index; and, where tables would be inputs,
 * those from a very small one, which costs less as the fields of a word or as a few selects. */
#include "bytecode/analysis/range.h"
#include "bytecode/eval.h"
#include "bytecode/gpu/passes.h"

enum { MOST_ELEMENTS = 8 };

/* One component of each element. */
typedef struct column {
    const bc_table *table;
    kvm_type type;
    unsigned component;
    uint32_t length;
} column;

static uint64_t entry(column c, uint64_t element) {
    return bc_load_scalar(c.type.scalar, c.table->data, element * c.type.components + c.component);
}

/* Integers that lie close together: least + (fields >> index * width & mask). BC_NONE if they do not fit. */
static bc_ref from_fields(bc_builder *b, column c, bc_ref index) {
    kvm_scalar type = bc_widened(c.type.scalar);
    if (type != KVM_I32 && type != KVM_U32) return BC_NONE;
    uint32_t width = c.length > 4 ? 4 : 8, least = (uint32_t)entry(c, 0), fields = 0;
    for (uint32_t k = 1; k < c.length; k++)
        if ((int32_t)entry(c, k) < (int32_t)least) least = (uint32_t)entry(c, k);
    for (uint32_t k = 0; k < c.length; k++) {
        uint32_t field = (uint32_t)entry(c, k) - least;
        if (field >> width) return BC_NONE;
        fields |= field << k * width;
    }
    bc_ref shifted =
        bc_op2(b, BC_SHR, bc_u32(b, fields), bc_op_int(b, BC_MUL, bc_to(b, KVM_U32, index), width));
    return bc_bits(b, type, bc_op_int(b, BC_ADD, bc_op_int(b, BC_AND, shifted, (1 << width) - 1), least));
}

static bc_ref from_selects(bc_builder *b, column c, bc_ref index) {
    kvm_scalar type = bc_widened(c.type.scalar);
    bc_ref usual = bc_constant(b->code, type, entry(c, c.length - 1)), chosen = usual;
    for (uint32_t element = c.length - 1; element--;) {
        bc_ref value = bc_constant(b->code, type, entry(c, element));
        if (value != usual) chosen = bc_select(b, bc_op_int(b, BC_EQ, index, element), value, chosen);
    }
    return chosen;
}

static bool is_small(const bc_gpu_lowering *g, bc_ref array) {
    const bc_value *value = &g->code->values.at[array];
    if (value->kind != BC_TABLE || g->target->keeps_tables) return false;
    uint64_t length = g->kernel->module->tables.at[value->bits].size / bc_element_size(value->type);
    return length && length <= MOST_ELEMENTS;
}

static bool rewrite(bc_builder *b, const bc_inst *inst, void *context) {
    const bc_gpu_lowering *g = context;
    if (inst->op != BC_LOAD) return false;
    bc_value array = b->code->values.at[inst->src[0]], index = b->code->values.at[inst->src[1]];
    if (array.kind != BC_TABLE) return false;
    column c = {&g->kernel->module->tables.at[array.bits], array.type, bc_access_component(inst), 0};
    c.length = (uint32_t)(c.table->size / bc_element_size(c.type));
    bc_ref value = BC_NONE;
    if (index.kind == BC_CONSTANT && index.bits < c.length) {
        value = bc_like(b, inst->dst[0], entry(c, index.bits));
    } else if (is_small(g, inst->src[0])) {
        value = from_fields(b, c, inst->src[1]);
        if (value == BC_NONE) value = from_selects(b, c, inst->src[1]);
    }
    if (value != BC_NONE) bc_assign(b, inst->dst[0], value);
    return value != BC_NONE;
}

/* The most that a pure instruction gives, whatever its registers hold. */
static uint64_t bound_of(const bc_code *code, const bc_inst *inst) {
    bc_range operands[3] = {{0}};
    if (!bc_op_is(inst->op, BC_IS_PURE) || inst->src_count > BC_COUNT(operands)) return UINT64_MAX;
    for (unsigned k = 0; k < inst->src_count; k++) {
        const bc_value *value = &code->values.at[inst->src[k]];
        bool is_constant = value->kind == BC_CONSTANT;
        operands[k] = (bc_range){is_constant ? value->bits : bc_type_mask(value->type.scalar), is_constant};
    }
    return bc_bound_of_result(code, inst, operands);
}

/* A faulty driver keeps the check of T[mulhi(r, 6)] against a stray access. There can be none if the index
 * serves only tables that need no memory. */
static void drop_idle_checks(bc_gpu_lowering *g) {
    bc_code *code = g->code;
    bc_arena *scratch = bc_arena_child(g->arena);
    const uint32_t *assignments = bc_find_assignments(scratch, code);
    bool *has_other_use = BC_NEW(scratch, bool, code->values.count);
    BC_EACH (const bc_inst, inst, code->insts) {
        if (inst->op == BC_CHECK_INDEX || (inst->op == BC_LOAD && is_small(g, inst->src[0]))) continue;
        for (unsigned k = 0; k < inst->src_count; k++) has_other_use[inst->src[k]] = true;
    }
    BC_EACH (bc_inst, inst, code->insts) {
        if (inst->op != BC_CHECK_INDEX || !bc_is_constant(code, inst->src[1])) continue;
        bc_ref index = inst->src[0];
        if (has_other_use[index] || assignments[index] >= BC_ASSIGNED_OFTEN) continue;
        if (bound_of(code, &code->insts.at[assignments[index]]) < code->values.at[inst->src[1]].bits)
            inst->op = BC_NOP;
    }
    bc_compact(code);
    bc_arena_free(scratch);
}

void bc_gpu_write_out_tables(bc_gpu_lowering *g) {
    if (!g->kernel->module->tables.count) return;
    if (g->target->distrusts_arithmetic && !g->target->keeps_tables) drop_idle_checks(g);
    bc_rewrite(g->code, rewrite, g);
}
