/* Where tables would be inputs, a very small one costs less as a few selects than as a load. */
#include "bytecode/eval.h"
#include "bytecode/gpu/passes.h"

enum { MOST_ELEMENTS = 8 };

/* NULL unless the instruction loads from such a table. */
static const bc_table *small_table(const bc_kernel *kernel, const bc_inst *inst) {
    if (inst->op != BC_LOAD) return NULL;
    const bc_value *array = &kernel->code.values.at[inst->src[0]];
    if (array->kind != BC_TABLE) return NULL;
    const bc_table *table = &kernel->module->tables.at[array->bits];
    return table->size && table->size <= (size_t)MOST_ELEMENTS * bc_element_size(array->type) ? table : NULL;
}

static bool rewrite(bc_builder *b, const bc_inst *inst, void *context) {
    const bc_table *table = small_table(context, inst);
    if (!table) return false;
    kvm_type type = bc_type_of(b->code, inst->src[0]);
    bc_ref usual = BC_NONE, chosen = BC_NONE;
    for (uint32_t element = (uint32_t)(table->size / bc_element_size(type)); element--;) {
        uint64_t at = (uint64_t)element * type.components + bc_access_component(inst);
        bc_ref value = bc_like(b, inst->dst[0], bc_load_scalar(type.scalar, table->data, at));
        if (usual == BC_NONE) usual = chosen = value;
        if (value != usual) chosen = bc_select(b, bc_op_int(b, BC_EQ, inst->src[1], element), value, chosen);
    }
    bc_assign(b, inst->dst[0], chosen);
    return true;
}

void bc_gpu_write_out_tables(bc_gpu_lowering *g) {
    if (!g->target->keeps_tables && g->kernel->module->tables.count) bc_rewrite(g->code, rewrite, g->kernel);
}
