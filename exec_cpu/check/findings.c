/* The parts of a finding's message. */
#include "exec_cpu/check/launch.h"

#include <inttypes.h>
#include <stdio.h>

/* A message names several places, so a long path keeps only its end. */
enum { LONGEST_PATH = 150 };

static void append(chk_text *out, const char *format, ...) BC_PRINTF(2, 3);
static void append(chk_text *out, const char *format, ...) {
    size_t used = strlen(out->text);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(out->text + used, sizeof out->text - used, format, arguments);
    va_end(arguments);
}

chk_text chk_name_cell(const chk_memory *memory, uint64_t cell) {
    const bc_value *array = memory->value;
    unsigned components = array->type.components, component = (unsigned)(cell % components);
    uint64_t indices[KVM_MAX_RANK], element = cell / components;
    for (unsigned d = array->type.rank; d-- > 0; element /= memory->shape[d])
        indices[d] = element % memory->shape[d];
    chk_text name = {""};
    append(&name, "%.100s", array->name ? array->name : "array");
    for (unsigned d = 0; d < array->type.rank; d++) append(&name, "%s%" PRIu64, d ? ", " : "[", indices[d]);
    append(&name, "]");
    if (memory->rows)
        append(&name, "[%u, %u]", component / (components / memory->rows),
               component % (components / memory->rows));
    else if (components > 1)
        append(&name, ".%c", "xyzw"[component]);
    return name;
}

chk_text chk_name_thread(const chk_launch *l, uint64_t block, uint32_t thread) {
    uint32_t gid[3];
    chk_find_gid(l, block, thread, gid);
    chk_text name = {""};
    append(&name, "thread (%u, %u, %u)", gid[0], gid[1], gid[2]);
    return name;
}

static void append_place(chk_text *out, const bc_module *module, bc_loc loc) {
    kvm_place place;
    bc_set_place(module, loc, &place);
    const char *file = place.file, *slash;
    while (strlen(file) > LONGEST_PATH && (slash = strchr(file, '/'))) file = slash + 1;
    append(out, "%s%s:%u", file == place.file ? "" : ".../", file, place.line);
    if (place.column) append(out, ":%u", place.column);
}

chk_text chk_name_place(const bc_kernel *kernel, const bc_inst *inst) {
    if (!inst->loc.line) return (chk_text){"an unknown line"};
    chk_text name = {""};
    append_place(&name, kernel->module, inst->loc);
    bc_loc call = bc_call_site(kernel->function, inst);
    if (!call.line) return name;
    append(&name, " (called at ");
    append_place(&name, kernel->module, call);
    append(&name, ")");
    return name;
}

void chk_trap(chk_launch *l, const bc_inst *inst, uint32_t thread) {
    const bc_kernel *kernel = l->program->kernel;
    bc_set_place(kernel->module, inst->loc, &l->error->at);
    bc_set_place(kernel->module, bc_call_site(kernel->function, inst), &l->error->call);
    l->error->has_thread = true;
    chk_find_gid(l, l->block, thread, l->error->thread);
    bc_throw(l->arena, KVM_ERROR_TRAP);
}
