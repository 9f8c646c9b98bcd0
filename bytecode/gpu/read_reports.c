/* From the records that a device wrote to a trap's error and to printed lines. */
#include "bytecode/gpu/records.h"
#include "bytecode/report.h"
#include "bytecode/support/error.h"

#include <string.h>

/* A site as report.h wants it: an instruction, its code, and the bits of its operands. */
typedef struct report {
    bc_code code;
    bc_inst inst;
    uint64_t *bits;
} report;

static const bc_gpu_site *site_of(const bc_gpu_interface *interface, const uint32_t *record) {
    uint32_t index = record[BC_GPU_RECORD_SITE] - 1;
    return index < interface->sites.count ? &BC_GPU_ITEMS(bc_gpu_site, interface, sites)[index] : NULL;
}

/* `out` has room for the site's values. Returns the record's size, or 0 if that is past `words`. */
static uint32_t read_record(const bc_gpu_interface *interface, const bc_gpu_site *site,
                            const uint32_t *record, uint32_t words, report *out) {
    const char *data = BC_GPU_ITEMS(char, interface, site_data);
    out->inst = (bc_inst){.op = site->op,
                          .src_count = site->value_count,
                          .aux = site->aux,
                          .src = out->inst.src,
                          .text = data + site->text};
    uint32_t size = BC_GPU_RECORD_VALUES;
    for (unsigned k = 0; k < site->value_count; k++) {
        kvm_scalar type = (uint8_t)data[site->types + k];
        uint32_t count = k < bc_gpu_first_recorded(site->op) ? 0 : bc_is_64(type) ? 2 : 1;
        if (size + count > words) return 0;
        out->inst.src[k] = k;
        out->code.values.at[k] = (bc_value){.type = bc_scalar_type(type)};
        out->bits[k] = 0;
        memcpy(&out->bits[k], record + size, count * sizeof *record);
        size += count;
    }
    return size <= words ? size : 0;
}

bc_gpu_outcome bc_gpu_read_status(const uint32_t status[BC_GPU_STATUS_WORDS], uint32_t *ticket) {
    if (!status[BC_GPU_STATUS_HALTED]) return BC_GPU_FINISHED;
    *ticket = status[BC_GPU_STATUS_HALTED];
    if (status[BC_GPU_STATUS_TRAP + BC_GPU_RECORD_SITE]) return BC_GPU_TRAPPED;
    uint32_t cause = status[BC_GPU_STATUS_CAUSE];
    return cause == BC_GPU_STOPPED || cause == BC_GPU_PAUSED ? cause : BC_GPU_PRINTED;
}

static void read_place(const bc_gpu_interface *interface, bc_gpu_place from, kvm_place *to) {
    to->line = from.line;
    to->column = from.column;
    bc_copy_text(to->file, sizeof to->file, BC_GPU_ITEMS(char, interface, site_data) + from.path);
}

kvm_status bc_gpu_describe_trap(const bc_gpu_interface *interface, const bc_module *module,
                                const uint32_t status[BC_GPU_STATUS_WORDS], kvm_error *error) {
    const uint32_t *record = status + BC_GPU_STATUS_TRAP;
    const bc_gpu_site *site = site_of(interface, record);
    if (!site || site->op == BC_PRINT)
        return bc_fail(error, KVM_ERROR_DEVICE, "the device reported a trap at no check of the kernel");
    bc_value values[BC_MAX_TRAP_VALUES];
    bc_ref operands[BC_MAX_TRAP_VALUES];
    uint64_t bits[BC_MAX_TRAP_VALUES];
    report r = {.code.values.at = values, .inst.src = operands, .bits = bits};
    read_record(interface, site, record, BC_GPU_STATUS_WORDS - BC_GPU_STATUS_TRAP, &r);
    bc_describe_trap(module, &r.code, &r.inst, bits, error);
    if (error) {
        read_place(interface, site->at, &error->at);
        read_place(interface, site->call, &error->call);
        error->has_thread = true;
        memcpy(error->thread, record + BC_GPU_RECORD_GID, sizeof error->thread);
    }
    return KVM_ERROR_TRAP;
}

static uint32_t shortest_line(const char *format) {
    uint32_t length = sizeof "\n" - 1;
    for (bc_piece piece;
         (piece = bc_next_piece(&format)).kind == BC_PIECE_TEXT || piece.kind == BC_PIECE_FIELD;)
        length += piece.kind == BC_PIECE_TEXT ? (uint32_t)piece.length : 1;
    return length;
}

uint32_t bc_gpu_lines_needed(const bc_gpu_interface *interface, uint64_t most_runs) {
    const char *data = BC_GPU_ITEMS(char, interface, site_data);
    uint64_t for_limit = 0, for_runs = 0;
    for (uint32_t s = 0; s < interface->sites.count; s++) {
        const bc_gpu_site *site = &BC_GPU_ITEMS(bc_gpu_site, interface, sites)[s];
        if (site->op != BC_PRINT) continue;
        uint64_t words = BC_GPU_RECORD_VALUES;
        for (unsigned k = 0; k < site->value_count; k++)
            words += bc_is_64((uint8_t)data[site->types + k]) ? 2 : 1;
        uint64_t filling = words * BC_MAX_PRINT_BYTES / shortest_line(data + site->text);
        if (for_limit < filling) for_limit = filling;
        for_runs += words * (most_runs < BC_MAX_PRINT_BYTES ? most_runs : BC_MAX_PRINT_BYTES);
    }
    return BC_GPU_LINES_HEADER_WORDS + (uint32_t)(for_runs < for_limit ? for_runs : for_limit);
}

uint32_t bc_gpu_lines_used(const uint32_t header[BC_GPU_LINES_HEADER_WORDS], uint32_t lines_words) {
    uint64_t taken = (uint64_t)header[BC_GPU_LINES_TAKEN] + BC_GPU_LINES_HEADER_WORDS;
    return taken < lines_words ? (uint32_t)taken : lines_words;
}

typedef struct line_reader {
    const bc_gpu_interface *interface;
    const uint32_t *lines;
    uint32_t used;
    bc_arena *arena;
    bc_gpu_line_sink *sink;
    void *user;
} line_reader;

static void read_lines(void *context) {
    const line_reader *l = context;
    unsigned most = 0;
    for (uint32_t s = 0; s < l->interface->sites.count; s++) {
        unsigned count = BC_GPU_ITEMS(bc_gpu_site, l->interface, sites)[s].value_count;
        if (most < count) most = count;
    }
    report r = {.code.values.at = BC_NEW(l->arena, bc_value, most),
                .inst.src = BC_NEW(l->arena, bc_ref, most),
                .bits = BC_NEW(l->arena, uint64_t, most)};
    bc_buffer line = {0};
    for (uint32_t at = BC_GPU_LINES_HEADER_WORDS, size; at < l->used; at += size) {
        const uint32_t *record = l->lines + at;
        const bc_gpu_site *site = site_of(l->interface, record);
        size = site && site->op == BC_PRINT ? read_record(l->interface, site, record, l->used - at, &r) : 0;
        if (!size) return;
        size_t length;
        while ((length = bc_format_line(line.at, line.capacity, &r.code, &r.inst, r.bits)) > line.capacity)
            BC_RESERVE(l->arena, line, length);
        l->sink(l->user, record + BC_GPU_RECORD_GID, line.at, length);
    }
}

kvm_status bc_gpu_read_lines(const bc_gpu_interface *interface, const uint32_t *lines, uint32_t lines_words,
                             const kvm_allocator *allocator, bc_gpu_line_sink *sink, void *user,
                             uint64_t *dropped) {
    *dropped = (uint64_t)lines[BC_GPU_LINES_DROPPED_HIGH] << 32 | lines[BC_GPU_LINES_DROPPED_LOW];
    if (!lines[BC_GPU_LINES_TAKEN]) return KVM_OK;
    line_reader l = {interface, lines, bc_gpu_lines_used(lines, lines_words), bc_arena_new(allocator),
                     sink,      user};
    kvm_status status = l.arena ? bc_try(l.arena, read_lines, &l) : KVM_ERROR_MEMORY;
    bc_arena_free(l.arena);
    return status;
}
