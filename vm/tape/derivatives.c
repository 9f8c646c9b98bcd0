#include "vm/tape/derivatives.h"

#include <string.h>

/* A request without outputs stands for the kernel's effects. */
typedef struct vm_derivative {
    struct vm_derivative *next;
    bc_adjoint_request request;
    vm_effects effects;
    vm_adjoint adjoint;
    const kvm_error *refusal; /* in place of an adjoint, or NULL */
} vm_derivative;

typedef struct derivation {
    const kvm_function *kernel;
    bc_adjoint_request request;
    kvm_module *module; /* whose arena holds the result */
    vm_derivative *made;
    kvm_error error;
} derivation;

static uint64_t float_params(const bc_function *kernel) {
    uint64_t mask = 0;
    for (uint32_t p = 0; p < kernel->params.count; p++)
        mask |= (uint64_t)bc_is_float(bc_widened(bc_differentiated_type(kernel, p).scalar)) << p;
    return mask;
}

/* A differentiation that may be refused. Its arena is then freed. */
typedef struct attempt {
    derivation *d;
    bc_arena *arena;
} attempt;

/* Which inputs will be wanted is not known yet, so this asks for all. */
static void predict_primals(void *context) {
    const attempt *a = context;
    derivation *d = a->d;
    vm_effects *effects = &d->made->effects;
    bc_adjoint_request request = d->request;
    request.inputs = float_params(d->kernel->code);
    request.outputs = request.inputs & effects->dependence->writes;
    effects->primals = request.outputs
                           ? bc_differentiate(a->arena, d->kernel->module->code, request, &d->error)->primals
                           : 0;
}

static void differentiate(void *context) {
    const attempt *a = context;
    derivation *d = a->d;
    d->made->adjoint.adjoint = bc_differentiate(a->arena, d->kernel->module->code, d->request, &d->error);
}

static void derive_adjoint(derivation *d) {
    bc_arena *arena = d->module->arena;
    attempt a = {d, bc_arena_child(arena)};
    kvm_status status = bc_try(arena, differentiate, &a);
    if (status == KVM_ERROR_UNSUPPORTED) {
        bc_arena_free(a.arena);
        d->made->refusal = bc_duplicate(arena, &d->error, 1, sizeof d->error);
        return;
    }
    if (status) bc_throw(arena, status);
    d->module->code = d->made->adjoint.adjoint->module;
    if (d->module->code) vm_module_index(d->module);
}

static void derive_effects(derivation *d) {
    bc_arena *arena = d->module->arena;
    const bc_dependence *dependence =
        bc_find_dependence(arena, d->kernel->module->code, d->request.kernel, d->request.spread_axes);
    d->made->effects = (vm_effects){.dependence = dependence, .primals = dependence->reads};
    attempt a = {d, bc_arena_child(arena)};
    if (bc_try(arena, predict_primals, &a) == KVM_ERROR_MEMORY) bc_throw(arena, KVM_ERROR_MEMORY);
    bc_arena_free(a.arena);
}

static void derive(void *context) {
    derivation *d = context;
    d->made = BC_NEW(d->module->arena, vm_derivative, 1);
    *d->made = (vm_derivative){.request = d->request, .adjoint.module = d->module};
    (d->request.outputs ? derive_adjoint : derive_effects)(d);
}

static const vm_derivative *find(const kvm_function *kernel, const bc_adjoint_request *request) {
    const vm_derivative *found = atomic_load(&kernel->derivatives);
    while (found && memcmp(&found->request, request, sizeof *request) != 0) found = found->next;
    return found;
}

static kvm_status add(kvm_function *kernel, bc_adjoint_request request, kvm_error *error) {
    derivation d = {.kernel = kernel, .request = request, .module = vm_module_new(kernel->module->vm)};
    if (!d.module) return bc_out_of_memory(error);
    kvm_status status = vm_try(d.module->arena, derive, &d, &d.error);
    if (status) {
        vm_module_free(d.module);
        if (error) *error = d.error;
        return status;
    }
    d.made->next = atomic_load(&kernel->derivatives);
    atomic_store(&kernel->derivatives, d.made);
    return KVM_OK;
}

static kvm_status find_or_add(const kvm_function *kernel, const uint32_t threads[3],
                              bc_adjoint_request request, const vm_derivative **found, kvm_error *error) {
    kvm_module *module = kernel->module;
    request.kernel = kernel->number;
    request.spread_axes = bc_spread_axes(threads);
    kvm_status status = KVM_OK;
    while (!status && !(*found = find(kernel, &request))) {
        uv_mutex_lock(&module->lock);
        if (!find(kernel, &request)) status = add(&module->functions[kernel->number], request, error);
        uv_mutex_unlock(&module->lock);
    }
    return status;
}

kvm_status vm_find_effects(const kvm_function *kernel, const uint32_t threads[3], const vm_effects **effects,
                           kvm_error *error) {
    const vm_derivative *found;
    kvm_status status = find_or_add(kernel, threads, (bc_adjoint_request){0}, &found, error);
    if (!status) *effects = &found->effects;
    return status;
}

kvm_status vm_find_adjoint(const kvm_function *kernel, const uint32_t threads[3], bc_adjoint_request request,
                           const vm_adjoint **adjoint, const kvm_error **refusal, kvm_error *error) {
    const vm_derivative *found;
    kvm_status status = find_or_add(kernel, threads, request, &found, error);
    if (status) return status;
    *refusal = found->refusal;
    *adjoint = found->refusal ? NULL : &found->adjoint;
    return KVM_OK;
}

/* NOLINTNEXTLINE(misc-no-recursion): the stages of an adjoint are never recorded */
void vm_free_derivatives(kvm_function *kernel) {
    for (vm_derivative *made = atomic_load(&kernel->derivatives), *next; made; made = next) {
        next = made->next;
        vm_module_free(made->adjoint.module);
    }
}
