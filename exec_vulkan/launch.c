/* The arguments of a dispatch, and the memory that it needs beside its own arrays. */
#include "exec_vulkan/launch.h"

#include "exec_vulkan/spirv/spirv.h"

enum {
    OPENING_FUEL = 1024,
    SAVED_BYTES = 64 << 20,           /* bounds the blocks in flight, but never to none */
    LINES_BYTES = (256 << 20) + 4096, /* above any bc_gpu_lines_needed, and it halves evenly */
    LEAST_LINES_BYTES = 1 << 20,
    LINES_HEADER_BYTES = BC_GPU_LINES_HEADER_WORDS * sizeof(uint32_t),
    STATUS_BYTES = BC_GPU_STATUS_WORDS * sizeof(uint32_t)
};

static uint64_t least(uint64_t a, uint64_t b) {
    return a < b ? a : b;
}

static uint64_t address_of(const vk_span *span) {
    return span ? vk_address(vk_place_in(span, 0)) : 0;
}

/* A narrow array may be reached as whole words. */
static vk_use use_of(kvm_type type, const bc_argument *array) {
    uint64_t size = bc_element_size(type);
    for (unsigned d = 0; d < type.rank; d++) size *= array->shape[d];
    uint64_t first = array->address & ~UINT64_C(3), end = (array->address + size + 3) & ~UINT64_C(3);
    return (vk_use){first, end - first, type.access != KVM_IN};
}

static void bind_arguments(vk_launch *l) {
    const bc_function *function = l->kernel->function;
    l->use_count = 0;
    for (uint32_t p = 0; p < function->params.count; p++) {
        const kvm_kernel_arg *arg = &l->job->args[p];
        l->args[p] = (bc_argument){.shape = arg->shape, .bits = arg->bits};
        if (!function->params.at[p].type.rank || !arg->array.memory) continue;
        l->args[p].address = address_of(arg->array.memory) + arg->array.offset;
        l->uses[l->use_count++] = use_of(function->params.at[p].type, &l->args[p]);
    }
}

static bc_gpu_launch describe(const vk_launch *l) {
    return (bc_gpu_launch){l->kernel->function, l->job->threads, l->args};
}

static uint32_t fuel_limit(const vk_device *d, const bc_gpu_interface *interface) {
    uint32_t allowed = d->findings.loop_limit - VK_SPARE_ITERATIONS - interface->upkeep;
    return d->settings->fuel ? (uint32_t)least(d->settings->fuel, allowed) : allowed;
}

static void find_variant(vk_launch *l) {
    l->variant = vk_variant_of(l->kernel, l->which);
    l->gauge = l->variant ? &l->variant->gauges[l->gauge_number] : NULL;
}

void vk_launch_plan(const vk_device *d, kvm_job *job, vk_launch *l) {
    l->job = job;
    l->kernel = job->kernel;
    bind_arguments(l);
    const bc_gpu_interface *first = l->kernel->first;
    bc_gpu_launch launch = describe(l);
    unsigned gauge = 0;
    for (; gauge < VK_GAUGES; gauge++) {
        l->iterations = (uint32_t)least(4u << 2 * gauge, fuel_limit(d, first));
        l->which = bc_gpu_choose_variant(first, &launch, l->iterations, BC_GPU_RESUMABLE);
        if (l->which.pace == BC_GPU_SHORT) break;
    }
    if (gauge == VK_GAUGES) gauge = 0, l->iterations = OPENING_FUEL;
    l->gauge_number = gauge;
    find_variant(l);
}

static uint64_t saved_bytes_wanted(const vk_device *d, const vk_launch *l) {
    uint64_t each = l->variant->interface->saved_bytes;
    if (!each) return 0;
    uint64_t blocks =
        least(vk_gauge_slice(l->gauge, d->adapter.cores), each < SAVED_BYTES ? SAVED_BYTES / each : 1);
    const uint32_t *grid = l->job->blocks;
    return each * least(blocks, least(blocks, (uint64_t)grid[0] * grid[1]) * grid[2]);
}

bool vk_launch_is_ready(const vk_device *d, const vk_launch *l) {
    if (!l->variant) return false;
    const bc_gpu_interface *interface = l->variant->interface;
    return l->variant->pipeline && l->gauge->blocks && d->is_status_zero &&
           (d->lines || !interface->prints) && saved_bytes_wanted(d, l) <= (d->saved ? d->saved->size : 0) &&
           (interface->argument_bytes <= VKS_PUSHED_ARGUMENT_BYTES ||
            vk_can_stage(&d->stream, interface->argument_bytes));
}

static kvm_status zero(vk_device *d, const vk_span *span, uint64_t size, kvm_error *error) {
    return vk_fill(&d->stream, vk_place_in(span, 0), size, &(char){0}, 1, error);
}

static kvm_status allocate_lines(vk_device *d, kvm_error *error) {
    kvm_status status = KVM_ERROR_MEMORY;
    for (uint64_t size = LINES_BYTES; status == KVM_ERROR_MEMORY && size >= LEAST_LINES_BYTES; size /= 2)
        status = vk_allocate(&d->connection, size, &d->lines, error);
    return status;
}

/* The header of the lines is cleared with the status, as a failure may have left either one in use. */
static kvm_status prepare_reports(vk_device *d, bool prints, kvm_error *error) {
    kvm_status status = d->status ? KVM_OK : vk_allocate(&d->connection, STATUS_BYTES, &d->status, error);
    if (!status && prints && !d->lines) {
        d->is_status_zero = false;
        status = allocate_lines(d, error);
    }
    if (status || d->is_status_zero) return status;
    status = zero(d, d->status, STATUS_BYTES, error);
    if (!status && d->lines) status = zero(d, d->lines, LINES_HEADER_BYTES, error);
    if (!status) status = vk_finish(&d->stream, error);
    d->is_status_zero = !status;
    return status;
}

kvm_status vk_launch_prepare(vk_device *d, vk_launch *l, kvm_error *error) {
    kvm_status status =
        l->variant && l->variant->pipeline ? KVM_OK : vk_kernel_prepare(d, l->kernel, l->which, error);
    if (status) return status;
    find_variant(l);
    const bc_gpu_interface *interface = l->variant->interface;
    if (!l->gauge->blocks)
        vk_gauge_start(l->gauge,
                       (double)interface->workgroup[0] * l->iterations * (double)l->variant->word_count);
    status = prepare_reports(d, interface->prints, error);
    uint64_t saved = saved_bytes_wanted(d, l);
    if (status || saved <= (d->saved ? d->saved->size : 0)) return status;
    vk_free(&d->connection, d->saved);
    d->saved = NULL;
    return vk_allocate(&d->connection, saved, &d->saved, error);
}

uint64_t vk_launch_slice_blocks(const vk_device *d, const vk_launch *l) {
    uint64_t each = l->variant->interface->saved_bytes;
    uint64_t blocks = vk_gauge_slice(l->gauge, d->adapter.cores);
    return each ? least(blocks, d->saved->size / each) : blocks;
}

uint32_t vk_launch_most_fuel(const vk_device *d, const vk_launch *l) {
    return fuel_limit(d, l->variant->interface);
}

static uint32_t lines_words(const vk_device *d) {
    return d->lines ? (uint32_t)(d->lines->size / sizeof(uint32_t)) : 0;
}

kvm_status vk_launch_record(vk_device *d, vk_launch *l, const bc_gpu_slice *slice, uint32_t ticket,
                            uint32_t fuel, bool resumes, kvm_error *error) {
    const bc_gpu_interface *interface = l->variant->interface;
    uint64_t usual[BC_GPU_MAX_ARGUMENT_BYTES / sizeof(uint64_t)];
    void *arguments = interface->argument_bytes <= sizeof usual
                          ? usual
                          : vk_new(&d->services->allocator, interface->argument_bytes);
    if (!arguments) return bc_out_of_memory(error);
    bc_gpu_launch launch = describe(l);
    bc_gpu_write_arguments(interface, &launch,
                           &(bc_gpu_dispatch){.slice = *slice,
                                              .ticket = ticket,
                                              .status = address_of(d->status),
                                              .tables = l->kernel->table_addresses,
                                              .lines = address_of(d->lines),
                                              .lines_words = lines_words(d),
                                              .saved = address_of(d->saved),
                                              .fuel = (uint32_t)least(fuel, fuel_limit(d, interface)),
                                              .resumes = resumes},
                           arguments);
    /* Every dispatch reads the status, so this puts barriers around one that may halt. */
    l->uses[l->use_count] = (vk_use){address_of(d->status), STATUS_BYTES, interface->may_halt};
    kvm_status status = vk_record_dispatch(&d->stream,
                                           &(vk_dispatch){.pipeline = l->variant->pipeline,
                                                          .arguments = arguments,
                                                          .argument_bytes = interface->argument_bytes,
                                                          .groups = slice->count,
                                                          .uses = l->uses,
                                                          .use_count = l->use_count + 1},
                                           error);
    if (arguments != usual) vk_delete(&d->services->allocator, arguments);
    return status;
}

typedef struct listener {
    const kvm_services *services;
    kvm_job *job;
} listener;

static void pass_line(void *user, const uint32_t gid[3], const char *line, size_t length) {
    const listener *to = user;
    to->services->print(to->job, gid, line, length);
}

kvm_status vk_launch_drain_lines(vk_device *d, const vk_launch *l, kvm_error *error) {
    const kvm_services *services = d->services;
    vk_place place = vk_place_in(d->lines, 0);
    uint32_t header[BC_GPU_LINES_HEADER_WORDS];
    kvm_status status = vk_download(&d->stream, header, place, sizeof header, error);
    if (status) return status;
    size_t size = bc_gpu_lines_used(header, lines_words(d)) * sizeof(uint32_t);
    uint32_t *lines = size > sizeof header ? vk_new(&services->allocator, size) : header;
    if (!lines) return bc_out_of_memory(error);
    if (lines != header) status = vk_download(&d->stream, lines, place, size, error);
    uint64_t dropped = 0;
    if (!status && bc_gpu_read_lines(l->variant->interface, lines, lines_words(d), &services->allocator,
                                     pass_line, &(listener){services, l->job}, &dropped))
        status = bc_out_of_memory(error);
    if (lines != header) vk_delete(&services->allocator, lines);
    if (dropped) services->drop_lines(l->job, dropped);
    if (!status) status = zero(d, d->lines, sizeof header, error);
    return status ? status : vk_finish(&d->stream, error);
}
