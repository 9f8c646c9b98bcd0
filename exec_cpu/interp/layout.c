/* Which thread each lane of a batch is. */
#include "exec_cpu/interp/compiler.h"

enum { BATCHES_A_CORE = 4, FEWEST_THREADS = 128 };

bool cpu_may_use_rows(const bc_kernel *kernel, const bc_lanes *lanes) {
    const bc_code *code = &kernel->code;
    if (cpu_keeps_blocks_whole(kernel->function) || kernel->function->facts.uses_warps) return false;
    for (uint32_t i = 0; i < code->insts.count; i++) {
        const bc_inst *inst = &code->insts.at[i];
        /* Threads that lie close together tend to leave a loop together. */
        if (inst->op == BC_LOOP && lanes->diverges[i]) return false;
        for (unsigned k = 0; k < inst->src_count; k++) {
            const bc_value *value = &code->values.at[inst->src[k]];
            if (value->kind == BC_BUILTIN && value->bits != BC_GID && value->bits != BC_GDIM) return false;
        }
    }
    return true;
}

cpu_rows cpu_choose_rows(const cpu_program *program, const kvm_job *job, uint32_t cores) {
    enum { FEWEST_BATCHES = 32 }; /* to be worth a translation */
    const uint32_t *block = program->layout.size, *threads = job->threads;
    if (!program->may_use_rows) return CPU_OWN_BLOCKS;
    double batches = (double)threads[0] * threads[1] * threads[2] / CPU_LONGEST_ROWS;
    if (batches < FEWEST_BATCHES || batches < (double)BATCHES_A_CORE * cores) return CPU_OWN_BLOCKS;
    /* The shortest that holds a whole row of the launch. Lanes with no thread cost little. */
    cpu_rows rows = WARP;
    while (rows < threads[0] && rows < CPU_LONGEST_ROWS) rows *= 2;
    if (threads[0] < WARP / 4 * 3 || threads[1] < CPU_LONGEST_ROWS / rows) return CPU_OWN_BLOCKS;
    return rows == CPU_LONGEST_ROWS && block[1] * block[2] == 1 ? CPU_OWN_BLOCKS : rows;
}

void cpu_lay_out(cpu_compiler *c, uint32_t lanes) {
    const bc_function *kernel = c->program->kernel->function;
    uint32_t height = c->rows != CPU_OWN_BLOCKS && lanes / c->rows > 1 ? lanes / c->rows : 1;
    const uint32_t *size =
        c->rows != CPU_OWN_BLOCKS ? (const uint32_t[]){lanes / height, height, 1} : kernel->block;
    uint32_t threads = size[0] * size[1] * size[2], padded = (threads + WARP - 1) / WARP * WARP;
    bool together = cpu_keeps_blocks_whole(kernel);
    uint32_t stride = together || kernel->facts.uses_warps ? padded : threads;
    cpu_layout layout = {.size = {size[0], size[1], size[2]}, .lanes = together ? padded * c->joined : lanes};
    layout.blocks = stride < layout.lanes ? layout.lanes / stride : 1;
    layout.batches_per_block = (stride + layout.lanes - 1) / layout.lanes;

    size_t count = (size_t)layout.batches_per_block * layout.lanes;
    uint32_t *block = BC_NEW(c->arena, uint32_t, 6 * count), *thread = block + count, *gid_x = thread + count;
    uint32_t *lid[3] = {gid_x + count, gid_x + 2 * count, gid_x + 3 * count};
    cpu_mask *masks = BC_NEW(c->arena, cpu_mask, layout.batches_per_block);
    for (uint32_t at = 0; at < count; at++) {
        block[at] = at / stride;
        thread[at] = at % stride;
        lid[0][at] = thread[at] % size[0];
        lid[1][at] = thread[at] / size[0] % size[1];
        lid[2][at] = thread[at] / size[0] / size[1] % size[2];
        gid_x[at] = block[at] * size[0] + lid[0][at];
        if (block[at] >= layout.blocks || thread[at] >= threads) continue;
        uint32_t warp = at % layout.lanes / WARP;
        masks[at / layout.lanes].warps[warp] |= 1u << at % WARP;
        masks[at / layout.lanes].live |= 1u << warp;
    }
    layout.block = block;
    layout.thread = thread;
    layout.gid_x = gid_x;
    for (unsigned axis = 0; axis < 3; axis++) layout.lid[axis] = lid[axis];
    layout.masks = masks;
    c->program->layout = layout;
}

uint32_t cpu_blocks_in_batch(const cpu_program *program, const kvm_job *job, uint32_t cores) {
    uint32_t blocks = program->layout.blocks, threads = bc_block_threads(program->kernel->function);
    double fair = (double)job->blocks[0] * job->blocks[1] * job->blocks[2] / BATCHES_A_CORE / cores;
    while (blocks > fair && blocks / 2 * threads >= FEWEST_THREADS) blocks /= 2;
    return blocks;
}

uint64_t cpu_count_batches(const cpu_program *program, const kvm_job *job, uint32_t cores) {
    const cpu_layout *layout = &program->layout;
    uint64_t rows = (uint64_t)cpu_count_blocks(layout, job, 1) * cpu_count_blocks(layout, job, 2);
    uint64_t row = (uint64_t)((cpu_count_blocks(layout, job, 0) - 1) /
                                  cpu_blocks_in_batch(program, job, cores) +
                              1) *
                   layout->batches_per_block,
             count;
    /* No launch could outlast 2^63 batches. */
    if (__builtin_mul_overflow(row, rows, &count) || count > INT64_MAX) return INT64_MAX;
    return count;
}

uint32_t cpu_lane_offset(const cpu_layout *layout, const bc_value *builtin, uint32_t at) {
    unsigned axis = builtin->component - 1u;
    switch (builtin->bits) {
    case BC_GID: return axis ? layout->lid[axis][at] : layout->gid_x[at];
    case BC_LID: return layout->lid[axis][at];
    case BC_BID: return axis ? 0 : layout->block[at];
    case BC_LANE: return layout->thread[at] % WARP;
    case BC_WARP: return layout->thread[at] / WARP;
    default: return 0;
    }
}

bc_stride cpu_builtin_stride(const cpu_layout *layout, const bc_value *builtin, const uint32_t *runs) {
    /* The last batch of a block may reach past its threads. */
    enum { MOST_LANES = 2 * BC_MAX_BLOCK_THREADS };
    uint32_t count = layout->batches_per_block * layout->lanes, offsets[MOST_LANES],
             present[MOST_LANES / WARP];
    for (uint32_t at = 0; at < count; at++) offsets[at] = cpu_lane_offset(layout, builtin, at);
    for (uint32_t at = 0; at < count; at += WARP)
        present[at / WARP] = layout->masks[at / layout->lanes].warps[at % layout->lanes / WARP];
    return bc_measure_stride(offsets, present, count, runs);
}

bool cpu_builtin_varies(const bc_value *builtin, const void *program) {
    const cpu_layout *layout = &((const cpu_program *)program)->layout;
    bc_stride stride = cpu_builtin_stride(layout, builtin, (uint32_t[]){layout->lanes, 0});
    return stride.run < layout->lanes || stride.slope;
}

void cpu_add_coordinate(cpu_compiler *c, const bc_value *builtin, cpu_operand to) {
    const cpu_layout *layout = &c->program->layout;
    uint32_t count = layout->batches_per_block * layout->lanes, *table = BC_NEW(c->arena, uint32_t, count);
    for (uint32_t at = 0; at < count; at++) table[at] = cpu_lane_offset(layout, builtin, at);
    cpu_coordinate coordinate = {
        .to = to, .table = table, .axis = builtin->component ? builtin->component - 1u : 0};
    coordinate.base = builtin->bits == BC_GID   ? CPU_FROM_GID
                      : builtin->bits == BC_BID ? CPU_FROM_BID
                                                : CPU_FROM_ZERO;
    BC_PUSH(c->arena, c->program->coordinates, coordinate);
}
