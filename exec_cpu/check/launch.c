/* Sets a launch up, runs its blocks in order, and gives out the memory that the checks take. */
#include "exec_cpu/check/launch.h"

#include "bytecode/analysis/array_uses.h"
#include "exec_cpu/check/order.h"
#include "exec_cpu/check/races.h"

#include <inttypes.h>

void *chk_take(chk_launch *l, uint64_t count, size_t size) {
    if (count > (l->room - l->taken) / size) {
        bc_fail(l->error, KVM_ERROR_MEMORY,
                "checking '%s' needs more than the %" PRIu64 " bytes that are left for it",
                l->program->kernel->function->name, l->room);
        bc_hint(l->error, "check a smaller problem, check only for NaNs, or raise the memory limit");
        bc_throw(l->arena, KVM_ERROR_MEMORY);
    }
    l->taken += count * size;
    return bc_alloc(l->arena, (size_t)count, size);
}

void chk_reserve_pages(chk_launch *l, chk_pages *pages, uint64_t cells, size_t item_size) {
    *pages = (chk_pages){chk_take(l, cells / CHK_PAGE_CELLS + 1, sizeof(char *)), item_size, cells};
}

char *chk_add_page(chk_launch *l, chk_pages *pages, uint64_t page) {
    uint64_t left = pages->cells - page * CHK_PAGE_CELLS;
    return pages->pages[page] = chk_take(l, left < CHK_PAGE_CELLS ? left : CHK_PAGE_CELLS, pages->item_size);
}

static void split_number(uint64_t number, const uint32_t sizes[3], uint32_t point[3]) {
    for (unsigned axis = 0; axis < 3; number /= sizes[axis++]) point[axis] = (uint32_t)(number % sizes[axis]);
}

void chk_find_gid(const chk_launch *l, uint64_t block, uint32_t thread, uint32_t gid[3]) {
    const uint32_t *bdim = l->program->kernel->function->block;
    uint32_t bid[3];
    split_number(block, l->job->blocks, bid);
    split_number(thread, bdim, gid);
    for (unsigned axis = 0; axis < 3; axis++) gid[axis] += bid[axis] * bdim[axis];
}

static void bind_array(chk_launch *l, const chk_array *array, chk_memory *memory) {
    const bc_kernel *kernel = l->program->kernel;
    const bc_value *value = memory->value = &kernel->code.values.at[array->value];
    if (array->param != BC_NONE) {
        const kvm_kernel_arg *arg = &l->job->args[array->param];
        if (arg->array.memory) memory->bytes = (char *)arg->array.memory + arg->array.offset;
        memcpy(memory->shape, arg->shape, sizeof memory->shape);
    } else if (value->kind == BC_TABLE) {
        const bc_table *table = &kernel->module->tables.at[value->bits];
        memory->bytes = (char *)table->data;
        memcpy(memory->shape, table->shape, sizeof memory->shape);
    } else {
        for (unsigned d = 0; d < value->type.rank; d++)
            memory->shape[d] = (uint32_t)kernel->code.values.at[array->declaration->src[d]].bits;
        uint64_t copies = value->kind == BC_LOCAL_ARRAY ? l->program->threads : 1;
        memory->bytes = chk_take(l, copies * value->bits, bc_element_size(value->type));
    }
    memory->rows = array->param == BC_NONE ? bc_rows_of(kernel->module, &kernel->code, array->value)
                                           : kernel->function->params.at[array->param].rows;
    memory->cells = value->type.components;
    for (unsigned d = 0; d < value->type.rank; d++) memory->cells *= memory->shape[d];

    if (array->param != BC_NONE && bc_is_sum(kernel->function, array->param))
        chk_begin_sum(l, memory);
    else if (l->finds_races && value->kind != BC_LOCAL_ARRAY)
        chk_watch_array(l, array, memory);
}

static void fill_warp(chk_launch *l, bc_ref ref, uint64_t bits) {
    uint64_t *lanes = chk_at(l, l->program->operands[ref], 0);
    for (unsigned lane = 0; lane < CHK_WARP; lane++) lanes[lane] = bits;
}

/* Where each thread's ids are, for those that the kernel reads. */
typedef struct ids {
    uint32_t (*lids)[3];
    uint64_t *gid[3], *bid[3];
} ids;

static void bind_builtin(chk_launch *l, bc_ref ref, ids *found) {
    const bc_value *value = &l->program->kernel->code.values.at[ref];
    unsigned axis = value->component ? value->component - 1U : 0;
    uint64_t *lanes = chk_at(l, l->program->operands[ref], 0);
    if (value->bits == BC_GDIM) fill_warp(l, ref, l->job->threads[axis]);
    if (value->bits == BC_GID) found->gid[axis] = lanes;
    if (value->bits == BC_BID) found->bid[axis] = lanes;
    for (uint32_t t = 0; t < l->program->threads; t++) {
        if (value->bits == BC_LID) lanes[t] = found->lids[t][axis];
        if (value->bits == BC_LANE) lanes[t] = t % CHK_WARP;
        if (value->bits == BC_WARP) lanes[t] = t / CHK_WARP;
    }
}

static void fill_frame(chk_launch *l, ids *found) {
    const chk_program *program = l->program;
    const bc_code *code = &program->kernel->code;
    for (bc_ref ref = 0; ref < code->values.count; ref++) {
        const bc_value *value = &code->values.at[ref];
        if (value->kind == BC_CONSTANT) fill_warp(l, ref, value->bits);
        if (value->kind == BC_BUILTIN && !bc_component_count(value->type)) bind_builtin(l, ref, found);
    }
    BC_EACH (const bc_ref, ref, code->params) {
        bc_param_component given = bc_find_param(program->kernel, *ref);
        if (!bc_type_of(code, *ref).rank) fill_warp(l, *ref, l->job->args[given.param].bits[given.component]);
    }
    l->active = (chk_mask){{UINT32_MAX}};
    for (const chk_step *step = program->steps; step < program->steps + code->insts.count; step++)
        if (step->is_invariant) chk_run_step(l, step);
}

static void start_threads(chk_launch *l, const ids *found) {
    const uint32_t *bdim = l->program->kernel->function->block;
    uint32_t bid[3], threads = l->program->threads;
    split_number(l->block, l->job->blocks, bid);
    for (uint32_t warp = 0; warp < l->program->warps; warp++)
        l->active.warps[warp] = threads / CHK_WARP > warp ? UINT32_MAX : (1U << threads % CHK_WARP) - 1;
    for (unsigned axis = 0; axis < 3; axis++) {
        uint32_t first = bid[axis] * bdim[axis], left = l->job->threads[axis] - first;
        for (uint32_t t = 0; found->gid[axis] && t < threads; t++)
            found->gid[axis][t] = first + found->lids[t][axis];
        for (uint32_t t = 0; found->bid[axis] && t < threads; t++) found->bid[axis][t] = bid[axis];
        for (uint32_t t = 0; left < bdim[axis] && t < threads; t++)
            if (found->lids[t][axis] >= left) l->active.warps[t / CHK_WARP] &= ~(1U << t % CHK_WARP);
    }
}

static uint64_t count_blocks(chk_launch *l) {
    const uint32_t *blocks = l->job->blocks;
    uint64_t plane = (uint64_t)blocks[0] * blocks[1];
    if (plane <= UINT32_MAX / blocks[2]) return plane * blocks[2];
    bc_fail(l->error, KVM_ERROR_UNSUPPORTED, "a launch that is checked has at most 4294967295 blocks");
    bc_throw(l->arena, KVM_ERROR_UNSUPPORTED);
}

void chk_run_launch(chk_launch *l) {
    const chk_program *program = l->program;
    uint64_t blocks = count_blocks(l);
    l->frame = chk_take(l, program->frame_lanes, sizeof *l->frame);
    l->memories = BC_NEW(l->arena, chk_memory, program->arrays.count);
    if (l->finds_races) chk_begin_order(l, blocks);
    for (uint32_t a = 0; a < program->arrays.count; a++)
        bind_array(l, &program->arrays.at[a], &l->memories[a]);
    ids found = {.lids = bc_alloc(l->arena, program->threads, sizeof *found.lids)};
    for (uint32_t t = 0; t < program->threads; t++)
        split_number(t, program->kernel->function->block, found.lids[t]);
    fill_frame(l, &found);

    for (l->block = 0; l->block < blocks; l->block++) {
        start_threads(l, &found);
        if (l->finds_races) chk_begin_block(l);
        chk_run_block(l);
    }
    for (uint32_t a = 0; a < program->arrays.count; a++)
        if (l->memories[a].totals.pages) chk_round_sum(&l->memories[a]);
}
