/* From a launch to its dispatches: the variant, the slices and the argument block. */
#include "bytecode/gpu/records.h"

#include <string.h>

uint64_t bc_gpu_count_launch(const bc_gpu_interface *first, const bc_gpu_launch *launch) {
    uint64_t iterations = first->has_unbounded_loop ? BC_ENDLESS : 0;
    for (uint32_t next = 0; next < first->loops.count && iterations != BC_ENDLESS;)
        iterations = bc_gpu_add_iterations(
            iterations, bc_gpu_count_nest(BC_GPU_ITEMS(bc_gpu_loop, first, loops), first->loops.count, &next,
                                          BC_GPU_ITEMS(bc_gpu_term, first, terms), launch, true));
    return iterations;
}

static bool is_unaligned(const bc_gpu_launch *launch) {
    for (uint32_t p = 0; p < launch->function->params.count; p++) {
        kvm_type type = launch->function->params.at[p].type;
        if (type.rank && type.components > 1 && launch->args[p].address % bc_gpu_array_alignment(type))
            return true;
    }
    return false;
}

bc_gpu_variant bc_gpu_choose_variant(const bc_gpu_interface *first, const bc_gpu_launch *launch,
                                     uint64_t short_iterations, bc_gpu_pace long_pace) {
    uint64_t iterations = bc_gpu_count_launch(first, launch);
    return (bc_gpu_variant){
        .checks = bc_choose_checks(launch->function, BC_GPU_ITEMS(bc_guard, first, guards),
                                   first->guards.count, launch->threads, launch->args),
        .pace = iterations <= short_iterations && iterations != BC_ENDLESS ? BC_GPU_SHORT : long_pace,
        .unaligned = is_unaligned(launch)};
}

bool bc_gpu_next_slice(bc_gpu_slice *slice, const uint32_t blocks[3], const uint32_t max_grid[3],
                       uint64_t budget) {
    for (unsigned axis = 0; slice->count[0]; axis++) {
        if (axis == 3) return false;
        slice->first[axis] += slice->count[axis];
        if (slice->first[axis] < blocks[axis]) break;
        slice->first[axis] = 0;
    }
    /* A slice spreads along an axis only if it spans those before, so that blocks go in their order. */
    for (unsigned axis = 0; axis < 3; axis++) {
        uint32_t count = blocks[axis] - slice->first[axis];
        if (count > max_grid[axis]) count = max_grid[axis];
        if (count > budget) count = (uint32_t)budget;
        slice->count[axis] = count;
        budget = count && count == blocks[axis] ? budget / count : 1;
    }
    return true;
}

bool bc_gpu_launch_value(const bc_gpu_input *input, const bc_gpu_launch *launch, uint64_t *bits) {
    switch (input->kind) {
    case BC_GPU_ARRAY:
        *bits = launch->args[input->index].address & (input->as_words ? ~UINT64_C(3) : UINT64_MAX);
        break;
    case BC_GPU_SKEW: *bits = launch->args[input->index].address & 3; break;
    case BC_GPU_SCALAR:
    case BC_GPU_LENGTH:
    case BC_GPU_THREADS:
        *bits = bc_read_input((bc_input){input->kind, input->index, input->component}, launch->threads,
                              launch->args);
        break;
    default: return false;
    }
    return true;
}

static uint64_t dispatch_value(const bc_gpu_interface *interface, const bc_gpu_input *input,
                               const bc_gpu_dispatch *d) {
    switch (input->kind) {
    case BC_GPU_TABLE: return d->tables[input->index];
    case BC_GPU_STATUS: return d->status;
    case BC_GPU_LINES: return d->lines;
    case BC_GPU_STOP: return d->stop;
    case BC_GPU_RUNNING: return d->running;
    case BC_GPU_SAVED: return d->saved;
    case BC_GPU_FIRST_BLOCK: return d->slice.first[input->component];
    case BC_GPU_SLICE_BLOCKS: return d->slice.count[input->component];
    case BC_GPU_TICKET: return d->ticket;
    case BC_GPU_LINE_ROOM: return d->lines_words - BC_GPU_LINES_HEADER_WORDS;
    case BC_GPU_FUEL: return d->fuel > interface->fuel_shares ? d->fuel / interface->fuel_shares : 1;
    default: return d->resumes;
    }
}

void bc_gpu_write_arguments(const bc_gpu_interface *interface, const bc_gpu_launch *launch,
                            const bc_gpu_dispatch *dispatch, void *block) {
    const bc_gpu_input *inputs = bc_gpu_inputs(interface);
    for (const bc_gpu_input *input = inputs; input < inputs + interface->inputs.count; input++) {
        uint64_t bits;
        if (!bc_gpu_launch_value(input, launch, &bits)) bits = dispatch_value(interface, input, dispatch);
        if (input->size == sizeof bits)
            memcpy((char *)block + input->offset, &bits, sizeof bits);
        else
            memcpy((char *)block + input->offset, &bits, sizeof(uint32_t));
    }
}
