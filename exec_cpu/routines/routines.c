#include "exec_cpu/routines/routines.h"

#include "exec_cpu/cpu.h"

#include <string.h>

/* `name` is `stem` and then a type of 32 or 64 bits. */
static bool is_named(const char *name, const char *stem) {
    static const kvm_scalar types[] = {KVM_I32, KVM_U32, KVM_I64, KVM_U64, KVM_F32, KVM_F64};
    if (strncmp(name, stem, strlen(stem)) != 0) return false;
    for (size_t k = 0; k < sizeof types / sizeof *types; k++)
        if (!strcmp(name + strlen(stem), bc_scalar_name(types[k]))) return true;
    return false;
}

const cpu_routine *cpu_find_routine(const char *name) {
    return is_named(name, "std_sort_") ? &cpu_sort : is_named(name, "std_scan_") ? &cpu_scan : NULL;
}

const bc_pass cpu_routine_passes[] = {{"routines", true}, {0}};

bool cpu_has_routine(const bc_settings *settings, const char *name) {
    return cpu_find_routine(name) && !bc_is_skipped(settings, cpu_routine_passes->name);
}
