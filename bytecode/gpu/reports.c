/* Traps, stops and printed lines, as stores and atomics on hidden arrays. records.h has their layout. */
#include "bytecode/gpu/passes.h"

#include <string.h>

static bc_ref status_of(bc_gpu_lowering *g) {
    return bc_gpu_hidden(g, BC_GPU_STATUS, 0, 0);
}

/* Returns where it is in the sites' data. */
static uint32_t add_text(bc_gpu_lowering *g, const char *text) {
    size_t size = strlen(text) + 1;
    uint32_t *end = bc_map_slot(g->arena, &g->text_ends, text, size);
    if (!*end) {
        bc_append(g->arena, &g->site_data, text, size);
        *end = g->site_data.count;
    }
    return *end - (uint32_t)size;
}

static bc_gpu_place add_place(bc_gpu_lowering *g, bc_loc loc) {
    kvm_place place;
    bc_set_place(g->kernel->module, loc, &place);
    return (bc_gpu_place){place.line, place.column, add_text(g, place.file)};
}

/* Returns its number. */
static uint32_t add_site(bc_gpu_lowering *g, const bc_inst *inst) {
    bc_gpu_site site = {inst->op, inst->src_count, inst->aux, .types = g->site_data.count};
    for (unsigned k = 0; k < inst->src_count; k++)
        bc_append(g->arena, &g->site_data, &(uint8_t){bc_scalar_of(g->code, inst->src[k])}, 1);
    site.text = add_text(g, inst->text ? inst->text : "");
    site.at = add_place(g, inst->loc);
    site.call = add_place(g, bc_call_site(g->kernel->function, inst));
    BC_PUSH(g->arena, g->sites, site);
    return g->sites.count;
}

static void store_word(bc_builder *b, bc_ref array, bc_ref start, uint32_t offset, bc_ref word) {
    bc_gpu_write(b, BC_STORE, array, bc_op_int(b, BC_ADD, start, offset), 0, word);
}

uint32_t bc_gpu_record_words(const bc_code *code, const bc_inst *inst) {
    uint32_t words = BC_GPU_RECORD_VALUES;
    for (unsigned k = 0; k < inst->src_count; k++)
        words += bc_gpu_word_count(bc_scalar_of(code, inst->src[k]));
    return words;
}

/* All but the site. */
static void write_record(bc_gpu_lowering *g, bc_builder *b, const bc_inst *inst, bc_ref array, bc_ref start) {
    uint32_t next = BC_GPU_RECORD_GID;
    for (unsigned axis = 0; axis < 3; axis++) store_word(b, array, start, next++, bc_gpu_gid(g, b, axis));
    for (unsigned k = bc_gpu_first_recorded(inst->op); k < inst->src_count; k++) {
        bc_ref words[2];
        for (unsigned w = 0, count = bc_gpu_split(b, inst->src[k], words); w < count; w++)
            store_word(b, array, start, next++, words[w]);
    }
}

void bc_gpu_halt(bc_gpu_lowering *g, bc_builder *b, bc_gpu_outcome cause) {
    g->interface.may_halt = true;
    /* Threads that poll look at the cause alone, so that a printed line does not end them. */
    if (cause != BC_GPU_PRINTED && (cause != BC_GPU_TRAPPED || g->pace == BC_GPU_POLLED))
        bc_gpu_write(b, BC_ATOMIC_STORE, status_of(g), bc_u32(b, BC_GPU_STATUS_CAUSE), 0, bc_u32(b, cause));
    bc_gpu_write(b, BC_ATOMIC_STORE, status_of(g), bc_u32(b, BC_GPU_STATUS_HALTED), 0,
                 bc_gpu_hidden(g, BC_GPU_TICKET, 0, 0));
}

bool bc_gpu_is_check(bc_op op) {
    return op == BC_ASSERT || op == BC_CHECK_INDEX || op == BC_CHECK_DIVISOR || op == BC_CHECK_STEP;
}

static bc_ref fails(bc_builder *b, const bc_inst *check) {
    switch (check->op) {
    case BC_CHECK_INDEX: return bc_op2(b, BC_LE, check->src[1], check->src[0]);
    case BC_CHECK_DIVISOR: return bc_op_int(b, BC_EQ, check->src[0], 0);
    case BC_CHECK_STEP: return bc_op_int(b, BC_LT, check->src[0], 1);
    default: return bc_op1(b, BC_NOT, check->src[0]);
    }
}

void bc_gpu_open_trap(bc_gpu_lowering *g, bc_builder *b, const bc_inst *check) {
    bc_if(b, fails(b, check));
    uint32_t number = add_site(g, check);
    /* Threads that poll wait for a trap to be recorded, and an inactive thread would never get that far. */
    if (g->target->pays_for_untaken_arms && g->pace != BC_GPU_POLLED) {
        unsigned first = bc_gpu_first_recorded(check->op);
        bc_emit_copy(b, &(bc_inst){.op = BC_NOTE_TRAP,
                                   .src_count = (uint16_t)(check->src_count - first),
                                   .aux = number,
                                   .dst = check->dst,
                                   .src = check->src + first});
        return;
    }
    bc_ref record = bc_u32(b, BC_GPU_STATUS_TRAP), site = bc_u32(b, number);
    bc_if(b, bc_op_int(b, BC_EQ, bc_gpu_compare_and_swap(b, status_of(g), record, 0, bc_u32(b, 0), site), 0));
    write_record(g, b, check, status_of(g), record);
    bc_gpu_halt(g, b, BC_GPU_TRAPPED);
    bc_end(b);
}

static bc_ref is_set(bc_builder *b, bc_ref array, uint32_t word) {
    return bc_op_int(b, BC_NE, bc_gpu_read(b, BC_ATOMIC_LOAD, array, bc_u32(b, word), 0, BC_NONE), 0);
}

static void record_stop(bc_gpu_lowering *g, bc_builder *b) {
    bc_if(b, is_set(b, bc_gpu_hidden(g, BC_GPU_STOP, 0, 0), 0));
    bc_gpu_halt(g, b, BC_GPU_STOPPED);
    bc_end(b);
}

bc_ref bc_gpu_must_end(bc_gpu_lowering *g, bc_builder *b) {
    record_stop(g, b);
    return is_set(b, status_of(g), BC_GPU_STATUS_CAUSE);
}

/* The stop word may lie across a bus, so one thread in many blocks looks at it for all. Else a stop would go
 * unseen if each block ended before its first poll. */
bc_ref bc_gpu_must_not_start(bc_gpu_lowering *g, bc_builder *b) {
    enum { BLOCKS_A_LOOK = 64 };
    bc_ref ids = bc_builtin_value(g->code, BC_BID) + 1;
    bc_ref block = bc_op2(b, BC_ADD, bc_op2(b, BC_ADD, ids, ids + 1), ids + 2);
    bc_ref thread = bc_gpu_thread_number(g, b);
    bc_if(b,
          bc_op_int(b, BC_EQ, bc_op2(b, BC_OR, thread, bc_op_int(b, BC_AND, block, BLOCKS_A_LOOK - 1)), 0));
    bc_gpu_write(b, BC_ATOMIC_STORE, bc_gpu_hidden(g, BC_GPU_RUNNING, 0, 0), bc_u32(b, 0), 0,
                 bc_gpu_hidden(g, BC_GPU_TICKET, 0, 0));
    record_stop(g, b);
    bc_end(b);
    return is_set(b, status_of(g), BC_GPU_STATUS_CAUSE);
}

/* A plain load will do, and may be cached: the dispatch's own ticket, like 0, says to go on. */
bc_ref bc_gpu_load_halted(bc_gpu_lowering *g, bc_builder *b) {
    return bc_gpu_read(b, BC_LOAD, status_of(g), bc_u32(b, BC_GPU_STATUS_HALTED), 0, BC_NONE);
}

static void count_dropped(bc_builder *b, bc_ref lines) {
    bc_ref low = bc_gpu_read(b, BC_ATOMIC_ADD, lines, bc_u32(b, BC_GPU_LINES_DROPPED_LOW), 0, bc_u32(b, 1));
    bc_if(b, bc_op_int(b, BC_EQ, low, UINT32_MAX));
    bc_gpu_write(b, BC_ATOMIC_ADD, lines, bc_u32(b, BC_GPU_LINES_DROPPED_HIGH), 0, bc_u32(b, 1));
    bc_end(b);
}

static bool record_line(bc_builder *b, const bc_inst *inst, void *context) {
    bc_gpu_lowering *g = context;
    if (inst->op != BC_PRINT) return false;
    g->interface.prints = true;
    uint32_t size = bc_gpu_record_words(b->code, inst);
    bc_ref lines = bc_gpu_hidden(g, BC_GPU_LINES, 0, 0), room = bc_gpu_hidden(g, BC_GPU_LINE_ROOM, 0, 0);

    /* Once there is no room the count stops growing, so that it never wraps. */
    bc_ref counter = bc_u32(b, BC_GPU_LINES_TAKEN),
           taken = bc_gpu_read(b, BC_ATOMIC_LOAD, lines, counter, 0, BC_NONE);
    bc_if(b, bc_op2(b, BC_LT, taken, room));
    bc_assign(b, taken, bc_gpu_read(b, BC_ATOMIC_ADD, lines, counter, 0, bc_u32(b, size)));
    bc_end(b);
    bc_if(b, bc_op_int(b, BC_EQ, taken, 0));
    bc_gpu_halt(g, b, BC_GPU_PRINTED);
    bc_end(b);
    bc_ref start = bc_op_int(b, BC_ADD, taken, BC_GPU_LINES_HEADER_WORDS);
    bc_if(b, bc_op2(b, BC_LE, bc_op_int(b, BC_ADD, taken, size), room));
    store_word(b, lines, start, BC_GPU_RECORD_SITE, bc_u32(b, add_site(g, inst)));
    write_record(g, b, inst, lines, start);
    bc_else(b);
    bc_if(b, bc_op2(b, BC_LT, taken, room));
    store_word(b, lines, start, BC_GPU_RECORD_SITE, bc_u32(b, 0));
    bc_end(b);
    count_dropped(b, lines);
    bc_end(b);
    return true;
}

void bc_gpu_record_lines(bc_gpu_lowering *g) {
    if (bc_contains(g->code, BC_PRINT)) bc_rewrite(g->code, record_line, g);
}
