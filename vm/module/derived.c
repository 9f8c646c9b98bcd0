#include "vm/module/derived.h"

#include "assembler/assembler.h"
#include "bytecode/analysis/array_uses.h"

#include <string.h>

typedef struct derivation {
    const kvm_function *original;
    kvm_module *module;
    vm_recipe recipe;
    bc_module *code; /* so far */
    uint32_t kernel;
    vm_derived *derived;
    kvm_error error;
} derivation;

static bc_module *assemble(bc_arena *arena, const char *text, const char *const *defines, size_t count) {
    kvm_error error;
    return asm_assemble(arena, "<built in>", text, strlen(text),
                        &(asm_options){.defines = defines, .define_count = count, .refuses_includes = true},
                        &error);
}

static void make_updates_plain(void *context) {
    derivation *d = context;
    d->code = bc_make_updates_plain(d->module->arena, d->code, d->kernel, d->recipe.plain_updates, &d->error);
    d->kernel = 0;
}

static void transform(void *context) {
    derivation *d = context;
    bc_arena *arena = d->module->arena;
    vm_derived *derived = d->derived = BC_NEW(arena, vm_derived, 1);
    *derived = (vm_derived){.recipe = d->recipe, .module = d->module, .kernel = d->original};
    /* This one is only for speed, so a kernel that would outgrow a limit keeps its atomics. */
    if (d->recipe.plain_updates && bc_try(arena, make_updates_plain, d) == KVM_ERROR_MEMORY)
        bc_throw(arena, KVM_ERROR_MEMORY);
    if (d->recipe.accumulates && d->code->functions.at[d->kernel].array_uses->sums) {
        derived->accumulation = bc_accumulate_sums(arena, d->code, d->kernel, assemble, &d->error);
        d->code = derived->accumulation.module;
        d->kernel = derived->accumulation.kernel;
    }
    if (d->code == d->original->module->code) return;
    d->module->code = d->code;
    vm_module_index(d->module);
    derived->kernel = &d->module->functions[d->kernel];
}

static const vm_derived *find(const kvm_function *kernel, vm_recipe recipe) {
    const vm_derived *derived = atomic_load(&kernel->derived);
    while (derived && (derived->recipe.plain_updates != recipe.plain_updates ||
                       derived->recipe.accumulates != recipe.accumulates))
        derived = derived->next;
    return derived;
}

static kvm_status add(kvm_function *kernel, vm_recipe recipe, kvm_error *error) {
    derivation d = {.original = kernel,
                    .module = vm_module_new(kernel->module->vm),
                    .recipe = recipe,
                    .code = kernel->module->code,
                    .kernel = kernel->number};
    if (!d.module) return bc_out_of_memory(error);
    kvm_status status = vm_try(d.module->arena, transform, &d, &d.error);
    if (status) {
        vm_module_free(d.module);
        if (error) *error = d.error;
        return status;
    }
    d.derived->next = atomic_load(&kernel->derived);
    atomic_store(&kernel->derived, d.derived);
    return KVM_OK;
}

kvm_status vm_derive(const kvm_function *kernel, vm_recipe recipe, const vm_derived **derived,
                     kvm_error *error) {
    kvm_module *module = kernel->module;
    kvm_status status = KVM_OK;
    while (!status && !(*derived = find(kernel, recipe))) {
        uv_mutex_lock(&module->lock);
        if (!find(kernel, recipe)) status = add(&module->functions[kernel->number], recipe, error);
        uv_mutex_unlock(&module->lock);
    }
    return status;
}

static void find_footprint(void *context) {
    kvm_function *kernel = context;
    atomic_store(&kernel->footprint,
                 bc_find_footprint(kernel->module->arena, kernel->module->code, kernel->number));
}

kvm_status vm_find_footprint(const kvm_function *kernel, const bc_footprint **footprint, kvm_error *error) {
    kvm_module *module = kernel->module;
    kvm_status status = KVM_OK;
    while (!status && !(*footprint = atomic_load(&kernel->footprint))) {
        uv_mutex_lock(&module->lock);
        if (!atomic_load(&kernel->footprint))
            status = vm_try(module->arena, find_footprint, &module->functions[kernel->number], error);
        uv_mutex_unlock(&module->lock);
    }
    return status;
}

/* NOLINTNEXTLINE(misc-no-recursion): nothing is derived from a derived module */
void vm_free_derived(kvm_function *kernel) {
    for (vm_derived *derived = atomic_load(&kernel->derived), *next; derived; derived = next) {
        next = derived->next;
        vm_module_free(derived->module);
    }
}
