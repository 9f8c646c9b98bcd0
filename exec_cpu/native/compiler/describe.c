/* The plan as text, for `kvm emit --target cpu:plan`. Instructions have the numbers of the lowered listing.
 */
#include "exec_cpu/native/compiler/generator.h"

#include <string.h>

static void say(const generator *g, bc_buffer *text, const char *words) {
    bc_append(g->arena, text, words, strlen(words));
}

static const char *name_of(const generator *g, gen_shape shape) {
    if (shape.form == GEN_LANES) return "scattered";
    const char *where = shape.form == GEN_GROUP ? "" : " in each vector";
    if (!shape.slope) return bc_sprintf(g->arena, "level%s", where);
    return bc_sprintf(g->arena, "rises by %d%s", (int32_t)shape.slope, where);
}

static void describe_instruction(const generator *g, uint32_t i, bc_buffer *text) {
    const bc_inst *inst = &g->code.insts.at[i];
    say(g, text, bc_sprintf(g->arena, "%4u %s", i, bc_op_name(inst->op)));
    if (bc_op_is(inst->op, BC_IS_ACCESS))
        say(g, text, bc_sprintf(g->arena, ": index %s", name_of(g, gen_shape_of(g, inst->src[1]))));
    else if (inst->dst_count)
        say(g, text, bc_sprintf(g->arena, ": %s", name_of(g, gen_shape_of(g, inst->dst[0]))));
    else if (inst->op == BC_IF || inst->op == BC_LOOP)
        say(g, text, g->copy->lanes.diverges[i] ? ": diverges" : ": lanes agree");
    if (g->copy->assumes && g->copy->assumes[i]) say(g, text, ", assumed");
    if (inst->dst_count && g->registers[inst->dst[0]].is_recomputed) say(g, text, ", recomputed");
    if (inst->dst_count && g->narrow_types && g->narrow_types[i] != KVM_NO_TYPE) say(g, text, ", narrow");
    if (g->parked[i]) say(g, text, ", in turns");
    say(g, text, "\n");
}

void gen_describe(const generator *g, bc_buffer *text) {
    say(g, text, bc_sprintf(g->arena, "group: %u x %u lanes\n", g->vector_count, g->vector_lanes));
    say(g, text, g->has_both ? "copies: fast, general\n" : g->fast ? "copies: fast\n" : "copies: general\n");
    if (g->request->runs_series) say(g, text, "batches: in series\n");
    for (uint32_t i = 0; i < g->code.insts.count; i++) {
        if (!i || g->phase_numbers[i] != g->phase_numbers[i - 1])
            say(g, text,
                bc_sprintf(g->arena, "phase %u: %u lanes\n", g->phase_numbers[i], gen_phase_at(g, i)->lanes));
        describe_instruction(g, i, text);
    }
}
