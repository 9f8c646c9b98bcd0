/* One thread's way through the module. */
#include "tests/vulkan_standin/machine/machine.h"

static void branch(const module *m, thread *t, uint32_t label) {
    if (t->depth && t->loops[t->depth - 1].merge_label == label) t->depth--;
    t->position = m->ids[label].position;
}

/* The trips tell which threads are at the same place. */
static void begin_trip(thread *t, uint32_t merge_label) {
    if (t->depth && t->loops[t->depth - 1].header == t->position) {
        t->loops[t->depth - 1].trip++;
        return;
    }
    if (t->depth == MAX_LOOP_DEPTH) refuse("loops nest too deeply");
    t->loops[t->depth++] = (open_loop){.header = t->position, .merge_label = merge_label};
}

static uint64_t extract(const workgroup *g, const thread *t, uint32_t composite, uint32_t component) {
    if (g->module->ids[composite].builtin == SpvBuiltInWorkgroupId) return g->id[component];
    return component < 2 ? t->values[composite] >> 32 * component : 0;
}

static uint64_t result_of(workgroup *g, const thread *t, const uint32_t *inst) {
    uint64_t result;
    switch (opcode_of(inst)) {
    case SpvOpLoad:
    case SpvOpAtomicLoad: return run_load(g, t, inst);
    case SpvOpAccessChain: return run_access_chain(g, t, inst);
    case SpvOpCompositeExtract: return extract(g, t, inst[3], inst[4]);
    case SpvOpAtomicAnd:
    case SpvOpAtomicCompareExchange:
    case SpvOpAtomicExchange:
    case SpvOpAtomicFAddEXT:
    case SpvOpAtomicIAdd:
    case SpvOpAtomicOr:
    case SpvOpAtomicSMax:
    case SpvOpAtomicSMin:
    case SpvOpAtomicUMax:
    case SpvOpAtomicUMin:
    case SpvOpAtomicXor: return run_atomic(g, t, inst);
    default:
        if (compute_integer(g->module, t->values, inst, &result)) return result;
        if (compute_float(g->module, t->values, inst, &result)) return result;
        refuse("opcode %u is not implemented", opcode_of(inst));
    }
}

void run_thread(workgroup *g, thread *t) {
    const module *m = g->module;
    while (!t->has_ended) {
        const uint32_t *inst = m->words + t->position;
        SpvOp op = opcode_of(inst);
        if (op == SpvOpControlBarrier || op == SpvOpGroupNonUniformBallot ||
            op == SpvOpGroupNonUniformShuffle)
            return;
        t->position += length_of(inst);
        switch (op) {
        case SpvOpLabel:
        case SpvOpMemoryBarrier:
        case SpvOpSelectionMerge:
        case SpvOpVariable: break;
        case SpvOpLoopMerge: begin_trip(t, inst[1]); break;
        case SpvOpBranch: branch(m, t, inst[1]); break;
        case SpvOpBranchConditional: branch(m, t, t->values[inst[1]] & 1 ? inst[2] : inst[3]); break;
        case SpvOpReturn: t->has_ended = true; break;
        case SpvOpUnreachable: refuse("thread %u reaches OpUnreachable", t->number);
        case SpvOpStore:
        case SpvOpAtomicStore: run_store(g, t, inst); break;
        default:
            t->values[inst[2]] = result_of(g, t, inst) & UINT64_MAX >> (64 - m->ids[inst[2]].bits);
            break;
        }
    }
}
