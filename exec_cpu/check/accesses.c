/* Loads, stores and atomics. Each thread's access is checked, and then made. */
#include "exec_cpu/check/nans.h"
#include "exec_cpu/check/order.h"
#include "exec_cpu/check/races.h"

static char *bytes_of(const chk_memory *memory, uint32_t thread) {
    if (memory->value->kind != BC_LOCAL_ARRAY) return memory->bytes;
    return memory->bytes + thread * memory->cells * bc_scalar_size(memory->value->type.scalar);
}

void chk_declare(chk_launch *l, const chk_step *step) {
    const chk_memory *memory = &l->memories[step->array];
    size_t size = memory->cells * bc_scalar_size(memory->value->type.scalar);
    if (step->inst->op == BC_SHARED)
        memset(memory->bytes, 0, size);
    else
        CHK_EACH_THREAD (thread, l) memset(bytes_of(memory, thread), 0, size);
}

static uint64_t cell_of(const chk_launch *l, const chk_step *step, const chk_memory *memory,
                        uint32_t thread) {
    return *chk_at(l, step->src[1], thread) * memory->value->type.components +
           bc_access_component(step->inst);
}

static uint64_t read_cell(kvm_scalar stored, const char *bytes, uint64_t cell) {
    if (bc_is_storage_only(stored) || bc_is_64(stored)) return bc_load_scalar(stored, bytes, cell);
    uint32_t word;
    memcpy(&word, bytes + cell * sizeof word, sizeof word);
    return word;
}

/* A local array is a thread's variable, in a shader often one that the author did not write as an array. So a
 * NaN in it is no finding yet, and keeps its note. Gives NULL for any other array. */
static chk_nan *note_of(chk_launch *l, chk_memory *memory, uint32_t thread, uint64_t cell) {
    if (memory->value->kind != BC_LOCAL_ARRAY) return NULL;
    if (!memory->nans.pages)
        chk_reserve_pages(l, &memory->nans, memory->cells * l->program->threads, sizeof(chk_nan));
    return chk_item(l, &memory->nans, thread * memory->cells + cell);
}

static chk_nan nan_in_cell(chk_launch *l, const chk_step *step, uint32_t thread, uint64_t cell) {
    const chk_nan *note = note_of(l, &l->memories[step->array], thread, cell);
    return note ? *note : (chk_nan){.inst = step->inst, .kind = CHK_NAN_OF_ARRAY, .operands = {cell}};
}

static void store_nan(chk_launch *l, const chk_step *step, uint32_t thread, uint64_t cell, chk_nan nan) {
    chk_nan *note = note_of(l, &l->memories[step->array], thread, cell);
    if (!note) chk_report_stored_nan(l, step, thread, cell, nan);
    *note = nan;
}

static void give(chk_launch *l, const chk_step *step, uint32_t thread, uint64_t cell, uint64_t bits) {
    if (l->finds_nans && step->follows_nans && chk_is_nan(step->result, bits))
        chk_set_nan(l, step, thread, nan_in_cell(l, step, thread, cell));
    *chk_at(l, step->dst, thread) = bits;
}

static uint64_t mask_of(const chk_launch *l, const chk_step *step, uint32_t thread) {
    return step->is_partial ? *chk_at(l, step->mask, thread) : UINT64_MAX;
}

/* `changes` has the bits that a store has changed. */
static inline void note(chk_launch *l, const chk_step *step, chk_memory *memory, uint64_t cell,
                        uint32_t thread, chk_access_kind kind, uint64_t changes) {
    if (!memory->accesses.pages) return;
    if (!memory->byte_shift) {
        chk_note_access(l, step, memory, cell, thread, kind, changes);
        return;
    }
    uint64_t mask = mask_of(l, step, thread);
    for (unsigned byte = 0; byte < 1U << memory->byte_shift; byte++)
        if ((uint8_t)(mask >> 8 * byte))
            chk_note_access(l, step, memory, (cell << memory->byte_shift) + byte, thread, kind,
                            (uint8_t)(changes >> 8 * byte));
}

static void load(chk_launch *l, const chk_step *step, chk_memory *memory) {
    CHK_EACH_THREAD (thread, l) {
        uint64_t cell = cell_of(l, step, memory, thread);
        note(l, step, memory, cell, thread, CHK_LOAD, 0);
        give(l, step, thread, cell, read_cell(step->type, bytes_of(memory, thread), cell));
    }
}

static void store(chk_launch *l, const chk_step *step, chk_memory *memory) {
    kvm_scalar widened = bc_widened(step->type);
    CHK_EACH_THREAD (thread, l) {
        uint64_t cell = cell_of(l, step, memory, thread), bits = *chk_at(l, step->src[2], thread);
        if (l->finds_nans && chk_is_nan(widened, bits))
            store_nan(l, step, thread, cell, chk_nan_in(l, step, 2, thread));
        char *bytes = bytes_of(memory, thread);
        uint64_t old = read_cell(step->type, bytes, cell);
        bc_store_scalar(step->type, bytes, cell, bits | (old & ~mask_of(l, step, thread)));
        note(l, step, memory, cell, thread, CHK_STORE, read_cell(step->type, bytes, cell) ^ old);
        if (memory->releases.pages && !step->is_partial) chk_forget_releases(l, memory, cell);
    }
}

/* The NaN that an atomic leaves in its cell. */
static chk_nan nan_of_atomic(chk_launch *l, const chk_step *step, uint32_t thread, uint64_t cell,
                             uint64_t old) {
    uint64_t value = *chk_at(l, step->src[2], thread);
    if (chk_is_nan(step->type, value)) return chk_nan_in(l, step, 2, thread);
    if (chk_is_nan(step->type, old)) return nan_in_cell(l, step, thread, cell);
    return (chk_nan){.inst = step->inst, .kind = CHK_NAN_OF_OPERANDS, .operands = {old, value}};
}

static void atomic(chk_launch *l, const chk_step *step, chk_memory *memory) {
    const bc_inst *inst = step->inst;
    bool writes = inst->op != BC_ATOMIC_LOAD;
    chk_operand last = l->program->operands[inst->src[1 + bc_access_value_count(inst->op)]];
    CHK_EACH_THREAD (thread, l) {
        uint64_t cell = cell_of(l, step, memory, thread);
        note(l, step, memory, cell, thread, writes ? CHK_ATOMIC_WRITE : CHK_ATOMIC_LOAD, 0);
        char *bytes = bytes_of(memory, thread);
        uint64_t old = read_cell(step->type, bytes, cell), expected = *chk_at(l, step->src[2], thread);
        if (memory->releases.pages)
            chk_order_atomic(l, memory, cell, thread, inst->op != BC_ATOMIC_STORE,
                             writes && (inst->op != BC_ATOMIC_CAS || old == expected));
        uint64_t bits =
            writes ? bc_eval_atomic(inst->op, step->type, old, expected, *chk_at(l, last, thread)) : old;
        bool leaves_nan = writes && l->finds_nans && chk_is_nan(step->type, bits);
        chk_nan nan = leaves_nan ? nan_of_atomic(l, step, thread, cell, old) : (chk_nan){0};
        if (inst->dst_count) give(l, step, thread, cell, old);
        if (leaves_nan) store_nan(l, step, thread, cell, nan);
        if (writes) bc_store_scalar(step->type, bytes, cell, bits);
    }
}

static void add_terms(chk_launch *l, const chk_step *step, chk_memory *sum) {
    bool is_f64 = step->type == KVM_F64;
    CHK_EACH_THREAD (thread, l) {
        uint64_t cell = cell_of(l, step, sum, thread), bits = *chk_at(l, step->src[2], thread);
        double term = is_f64 ? bc_f64(bits) : bc_f32(bits), before = chk_add_term(l, sum, cell, term);
        if (!l->finds_nans || !chk_is_nan(KVM_F64, bc_f64_bits(before + term))) continue;
        uint64_t old = is_f64 ? bc_f64_bits(before) : bc_f32_bits((float)before);
        store_nan(l, step, thread, cell, nan_of_atomic(l, step, thread, cell, old));
    }
}

void chk_run_access(chk_launch *l, const chk_step *step) {
    chk_memory *memory = &l->memories[step->array];
    if (step->inst->op == BC_LOAD)
        load(l, step, memory);
    else if (step->inst->op == BC_STORE)
        store(l, step, memory);
    else if (memory->totals.pages)
        add_terms(l, step, memory);
    else
        atomic(l, step, memory);
}
