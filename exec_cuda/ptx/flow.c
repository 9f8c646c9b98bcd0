/* Structured flow as branches. Label N stands behind instruction N. */
#include "exec_cuda/ptx/writer.h"

static void write_branch(ptx_writer *w, const char *sense, uint32_t label) {
    const bc_inst *inst = w->inst;
    if (inst->src_count)
        PTX_PRINT(w, "\t@%s%s bra $L%u;\n", sense, w->values[inst->src[0]].text, label);
    else
        PTX_PRINT(w, "\tbra $L%u;\n", label);
}

/* The passes have unrolled such a loop as far as pays. The compiler would also unroll what is left over. */
static bool loads_from_device(const ptx_writer *w, uint32_t first, uint32_t last) {
    for (const bc_inst *inst = &w->code->insts.at[first]; inst < &w->code->insts.at[last]; inst++)
        if (inst->op == BC_LOAD && bc_is_register(w->code, inst->src[0])) return true;
    return false;
}

static void write_flow(ptx_writer *w, const uint32_t *partners, uint32_t at) {
    uint32_t partner = partners[at];
    switch (w->inst->op) {
    case BC_IF: write_branch(w, "!", partner); return;
    case BC_BREAK: write_branch(w, "", partners[partner]); return;
    case BC_CONTINUE: write_branch(w, "", partner); return;
    case BC_RETURN: ptx_write(w, "ret"); return;
    case BC_ELSE: write_branch(w, "", partner); break;
    case BC_END:
        if (w->code->insts.at[partner].op == BC_LOOP) write_branch(w, "", partner);
        break;
    default: break;
    }
    PTX_PRINT(w, "$L%u:\n", at);
    if (w->inst->op == BC_LOOP && loads_from_device(w, at, partner)) ptx_write(w, ".pragma \"nounroll\"");
}

void ptx_write_body(ptx_writer *w) {
    const uint32_t *partners = bc_partners(w->arena, w->code);
    w->addresses = bc_find_addresses(w->arena, w->code, true);
    bc_loc shown = {0};
    for (uint32_t at = 0; at < w->code->insts.count;) {
        w->inst = &w->code->insts.at[at];
        bc_loc loc = w->inst->loc;
        if (loc.line && (loc.line != shown.line || loc.file != shown.file)) {
            PTX_PRINT(w, "\t.loc %u %u %u\n", loc.file + 1u, loc.line, (unsigned)loc.column);
            shown = loc;
        }
        if (bc_op_is(w->inst->op, BC_IS_ACCESS)) {
            at += ptx_write_access(w);
            continue;
        }
        if (bc_op_is(w->inst->op, BC_IS_FLOW))
            write_flow(w, partners, at);
        else
            ptx_write_operation(w);
        at++;
    }
    ptx_write(w, "ret");
}
