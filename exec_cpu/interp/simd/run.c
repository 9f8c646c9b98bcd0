/* Runs a range of a launch's batches: fills the frame, then for each batch numbers its threads and steps. */
#include "exec_cpu/interp/simd/simd.h"

static uint64_t count_elements(const uint32_t *shape, unsigned rank) {
    uint64_t count = 1;
    for (unsigned d = 0; d < rank; d++) count *= shape[d];
    return count;
}

static void fill_input(cpu_batch *batch, const cpu_input *input) {
    const kvm_kernel_arg *args = batch->job->args;
    cpu_array *array = (cpu_array *)(batch->frame + input->offset);
    uint64_t bits = input->bits;
    switch (input->kind) {
    case CPU_INPUT_CONSTANT: break;
    case CPU_INPUT_SCALAR: bits = args[input->param].bits[input->detail]; break;
    case CPU_INPUT_LENGTH: bits = args[input->param].shape[input->detail]; break;
    case CPU_INPUT_GDIM: bits = batch->job->threads[input->detail]; break;
    case CPU_INPUT_BYTES: memcpy(batch->frame + input->offset, input->data, bits); return;
    case CPU_INPUT_TABLE: *array = (cpu_array){.data = (char *)input->data, .count = bits}; return;
    case CPU_INPUT_OWN_ARRAY: *array = (cpu_array){batch->frame + input->param, bits, true, false}; return;
    case CPU_INPUT_ARRAY: {
        const kvm_kernel_arg *arg = &args[input->param];
        *array = (cpu_array){arg->array.memory, count_elements(arg->shape, input->detail),
                             batch->job->is_alone, false};
        if (array->data) array->data += arg->array.offset;
        if (batch->terms && batch->terms[input->param])
            *array = (cpu_array){.data = (char *)batch->terms[input->param], .is_sum = true};
        return;
    }
    }
    cpu_write_warp(batch->frame, (cpu_operand){input->offset, 0}, input->type, 0, bits);
}

static void run_steps(const cpu_step *step, cpu_batch *batch) {
    while (step) step = step->run(step, batch);
}

/* At the edge of a launch, some of a block's threads never start. */
static void drop_threads_past(cpu_batch *batch, const uint32_t *offsets, uint32_t end) {
    EACH_BIT (warp, batch->active.live) {
        u32 inside = 0;
        EACH_VECTOR (v, LANES32)
            inside |= bits32(load_vector(&offsets[warp * WARP + v * LANES32]) < end) << v * LANES32;
        batch->active.warps[warp] &= inside;
        if (!batch->active.warps[warp]) batch->active.live &= ~(1u << warp);
    }
}

/* The last mask that was cut along x. Each row of a launch ends in the same one. */
typedef struct row_end {
    uint32_t in_block, left; /* `left` is 0 before the first */
    cpu_mask active;
} row_end;

/* In blocks of one row, `gid.x` rises through the batch, so most warps go without a look at their lanes. */
static void drop_warps_past(cpu_batch *batch, const uint32_t *offsets, uint32_t end) {
    EACH_BIT (warp, batch->active.live) {
        if (offsets[(size_t)warp * WARP] < end) continue;
        memset(&batch->active.warps[warp], 0, sizeof batch->active.warps - warp * sizeof(u32));
        batch->active.live &= (1u << warp) - 1;
        return;
    }
}

static void drop_row_end(cpu_batch *batch, uint32_t in_block, uint32_t left, row_end *known) {
    if (known->left == left && known->in_block == in_block) {
        batch->active = known->active;
        return;
    }
    const cpu_layout *layout = &batch->program->layout;
    if (layout->size[1] * layout->size[2] == 1)
        drop_warps_past(batch, layout->gid_x + batch->first_lane, left);
    drop_threads_past(batch, layout->gid_x + batch->first_lane, left);
    *known = (row_end){in_block, left, batch->active};
}

static void start_threads(cpu_batch *batch, const uint32_t bid[3], uint32_t in_block, row_end *known) {
    const cpu_layout *layout = &batch->program->layout;
    const uint32_t *block = layout->size;
    batch->active = layout->masks[in_block];
    batch->first_lane = in_block * layout->lanes;
    for (unsigned axis = 0; axis < 3; axis++) {
        batch->series.first_gid[axis] = bid[axis] * block[axis];
        uint32_t left = batch->job->threads[axis] - batch->series.first_gid[axis];
        if (!axis && left > batch->blocks * block[0]) left = batch->blocks * block[0];
        if (axis && left < block[axis]) drop_threads_past(batch, layout->lid[axis] + batch->first_lane, left);
        if (!axis && left < block[0] * layout->blocks) drop_row_end(batch, in_block, left, known);
    }
}

static void fill_coordinate(cpu_batch *batch, const cpu_coordinate *coordinate, const uint32_t bid[3]) {
    u32 base = coordinate->base == CPU_FROM_GID   ? batch->series.first_gid[coordinate->axis]
               : coordinate->base == CPU_FROM_BID ? bid[coordinate->axis]
                                                  : 0;
    const u32 *table = coordinate->table + batch->first_lane;
    u32 *out = (u32 *)(batch->frame + coordinate->to.offset);
    if (!coordinate->to.varies) cpu_write_warp(batch->frame, coordinate->to, KVM_U32, 0, base + *table);
    EACH_BIT (warp, batch->active.live & coordinate->to.varies) {
        size_t first = (size_t)warp * WARP;
        EACH_VECTOR (v, LANES32)
            store_vector(out + first + (size_t)v * LANES32,
                         load_vector(table + first + (size_t)v * LANES32) + base);
    }
}

static void run_batch(cpu_batch *batch, const uint32_t bid[3], uint32_t in_block, row_end *known) {
    const cpu_program *program = batch->program;
    start_threads(batch, bid, in_block, known);
    if (!batch->active.live) return;
    size_t warps = (size_t)(32 - __builtin_clz(batch->active.live));
    BC_EACH (const cpu_coordinate, coordinate, program->coordinates) fill_coordinate(batch, coordinate, bid);
    BC_EACH (const cpu_region, region, program->regions)
        memset(batch->frame + region->offset, 0, region->size + warps * region->size_per_warp);
    run_steps(program->steps.at, batch);
}

/* Makes a series of the batches from this one on that the launch's edge cuts alike, up to `most` of them. */
static void choose_series(cpu_batch *batch, uint32_t column, uint32_t y, uint32_t columns, uint64_t most) {
    const uint32_t *size = batch->program->layout.size;
    unsigned axis = columns == 1;
    uint32_t step = axis ? size[1] : batch->blocks * size[0], at = axis ? y : column;
    uint32_t whole = batch->job->threads[axis] / step, count = at < whole ? whole - at : 1;
    batch->series = (cpu_series){.count = count < most ? count : (uint32_t)most};
    batch->series.steps[axis] = step;
}

static kvm_status run(cpu_batch *batch, uint64_t first, uint64_t count) {
    const cpu_program *program = batch->program;
    const cpu_layout *layout = &program->layout;
    const kvm_job *job = batch->job;
    BC_EACH (const cpu_input, input, program->inputs) fill_input(batch, input);
    memset(batch->frame + program->masks_offset, 0, program->masks_size);
    run_steps(program->setup.at, batch);
    cpu_open_tallies(batch, count);
    batch->blocks = cpu_blocks_in_batch(program, job, batch->services->cpu_threads);

    uint32_t height = cpu_count_blocks(layout, job, 1);
    uint32_t columns = (cpu_count_blocks(layout, job, 0) - 1) / batch->blocks + 1;
    uint32_t in_block = 0, column = 0, y = 0, z = 0;
    if (first) { /* a small launch would notice the divisions */
        uint64_t group = first / layout->batches_per_block, row = group / columns;
        in_block = (uint32_t)(first % layout->batches_per_block);
        column = (uint32_t)(group % columns);
        y = (uint32_t)(row % height);
        z = (uint32_t)(row / height);
    }
    row_end known = {0};
    batch->series.count = 1;
    for (; count && batch->status == KVM_OK; count--) {
        if (__atomic_load_n(job->stop, __ATOMIC_RELAXED)) return KVM_ERROR_CANCELLED;
        if (program->runs_series) choose_series(batch, column, y, columns, count);
        run_batch(batch, (const uint32_t[]){column * batch->blocks, y, z}, in_block, &known);
        count -= batch->series.count - 1;
        *(columns == 1 ? &y : &column) += batch->series.count - 1;
        if (++in_block < layout->batches_per_block) continue;
        in_block = 0;
        if (++column < columns) continue;
        column = 0;
        if (++y < height) continue;
        y = 0;
        z++;
    }
    cpu_close_tallies(batch);
    return batch->status;
}

#define QUOTE_NOW(name) #name
#define QUOTE(name) QUOTE_NOW(name)

const cpu_isa FOR_ISA(cpu_isa) = {
    .name = QUOTE(CPU_ISA),
    .vector_lanes = LANES32,
    .operation = FOR_ISA(cpu_operation),
    .chain = FOR_ISA(cpu_chain),
    .chain_lane_size = VECTOR_BYTES > 16 ? 8 : 4,
    .masked = &FOR_ISA(cpu_masked_flow),
    .masked_copy = FOR_ISA(cpu_masked_copy),
    .collective = FOR_ISA(cpu_collective),
    .access = FOR_ISA(cpu_access),
    .check_index = FOR_ISA(cpu_check_index),
    .check_run = FOR_ISA(cpu_check_run),
    .check_ramp = FOR_ISA(cpu_check_ramp),
    .compare_ramp = FOR_ISA(cpu_compare_ramp),
    .lend = FOR_ISA(cpu_lend),
    .add_terms = FOR_ISA(cpu_add_terms),
    .sums = &FOR_ISA(cpu_sum_loops),
    .run = run,
};
