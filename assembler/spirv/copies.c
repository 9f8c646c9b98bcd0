/* SPIR-V loads and stores a variable around each operation. This drops those copies, so that the code is what
 * a person would have written. Positions count from 1, and every register is assigned wherever it is read. */
#include "assembler/spirv/importer.h"

static bool is_temporary(const bc_code *code, const uint32_t *assignments, bc_ref ref) {
    return bc_is_register(code, ref) && !code->values.at[ref].name && assignments[ref] < BC_ASSIGNED_OFTEN;
}

/* Reads a variable in place of its copy, unless it has changed since, or may have in a later trip. */
static void read_through_copies(bc_arena *arena, bc_code *code) {
    const uint32_t *assignments = bc_find_assignments(arena, code);
    uint32_t *assigned_at = BC_NEW(arena, uint32_t, code->values.count);
    uint32_t loop_at[BC_MAX_NESTING + 1] = {0}, depth = 0;
    for (uint32_t at = 1; at <= code->insts.count; at++) {
        bc_inst *inst = &code->insts.at[at - 1];
        for (unsigned k = 0; k < inst->src_count; k++) {
            uint32_t copy_at = assigned_at[inst->src[k]];
            if (!is_temporary(code, assignments, inst->src[k]) || copy_at <= loop_at[depth]) continue;
            const bc_inst *copy = &code->insts.at[copy_at - 1];
            if (copy->op == BC_COPY && assigned_at[copy->src[0]] < copy_at) inst->src[k] = copy->src[0];
        }
        if (inst->dst_count) assigned_at[inst->dst[0]] = at;
        if (inst->op == BC_IF || inst->op == BC_LOOP) {
            loop_at[depth + 1] = inst->op == BC_LOOP ? at : loop_at[depth];
            depth++;
        }
        depth -= inst->op == BC_END;
    }
}

static void drop_unused_copies(bc_arena *arena, bc_code *code) {
    const uint32_t *uses = bc_count_uses(arena, code);
    BC_EACH (bc_inst, inst, code->insts)
        if (inst->op == BC_COPY && !uses[inst->dst[0]]) inst->op = BC_NOP;
    bc_compact(code);
}

/* Computes a result straight into the variable that it is copied to, if nothing between can tell. */
static void write_through_copies(bc_arena *arena, bc_code *code) {
    const uint32_t *assignments = bc_find_assignments(arena, code), *uses = bc_count_uses(arena, code);
    uint32_t *mentioned_at = BC_NEW(arena, uint32_t, code->values.count), flow_at = 0;
    for (uint32_t at = 1; at <= code->insts.count; at++) {
        bc_inst *inst = &code->insts.at[at - 1];
        if (inst->op == BC_COPY && is_temporary(code, assignments, inst->src[0]) && uses[inst->src[0]] == 1) {
            bc_ref from = inst->src[0], to = inst->dst[0];
            uint32_t made_at = assignments[from] + 1;
            bc_inst *maker = &code->insts.at[made_at - 1];
            if (flow_at < made_at && made_at < at && mentioned_at[to] <= made_at && maker->op != BC_NOP &&
                bc_scalar_of(code, from) == bc_scalar_of(code, to)) {
                maker->dst[0] = to;
                inst->op = BC_NOP;
            }
        }
        if (bc_op_is(inst->op, BC_IS_FLOW)) flow_at = at;
        for (unsigned k = 0; k < inst->src_count; k++) mentioned_at[inst->src[k]] = at;
        if (inst->dst_count) mentioned_at[inst->dst[0]] = at;
    }
    bc_compact(code);
}

void spv_drop_copies(spv_importer *im) {
    read_through_copies(im->scratch, im->b.code);
    drop_unused_copies(im->scratch, im->b.code);
    write_through_copies(im->scratch, im->b.code);
}
