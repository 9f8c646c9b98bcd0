/* Having an executor write out a kernel's translation, with no device. */
#include "bytecode/listing.h"
#include "vm/device/device.h"
#include "vm/module/module.h"
#include "vm/stages.h"
#include "vm/support/floats.h"

#include <stdio.h>
#include <string.h>

typedef struct relay {
    kvm_writer writer;
    void *user;
    bool refused;
} relay;

static bool pass_on(void *user, const void *bytes, size_t size) {
    relay *r = user;
    r->refused = r->refused || (size && !r->writer(r->user, bytes, size));
    return !r->refused;
}

static bool is_named(const char *name, const char *target) {
    size_t length = strlen(name);
    return !strncmp(target, name, length) && (!target[length] || target[length] == ':');
}

static const char *target_of(const vm_link *link) {
    const kvm_executor *executor = VM_ITEM(link, vm_driver, link)->executor;
    return executor && executor->emit ? executor->target : NULL;
}

static const vm_driver *driver_for(const kvm_vm *vm, const char *target) {
    for (const vm_link *link = vm->drivers.first; link; link = link->next)
        if (target_of(link) && is_named(target_of(link), target)) return VM_ITEM(link, vm_driver, link);
    return NULL;
}

static kvm_status refuse_target(const kvm_vm *vm, const char *target, kvm_error *error) {
    if (is_named("ptx", target) || is_named("spirv", target))
        return bc_fail(error, KVM_ERROR_UNSUPPORTED, "this build has no executor that emits '%s'", target);
    bc_fail(error, KVM_ERROR_ARGUMENT, "no target is called '%s'", target);
    for (const vm_link *link = vm->drivers.first; link; link = link->next)
        if (target_of(link))
            bc_hint(error, "%s%s%s", error->hint, *error->hint ? ", " : "choose from: ", target_of(link));
    return KVM_ERROR_ARGUMENT;
}

static const vm_driver *find_driver(kvm_vm *vm, const char *target, kvm_error *error) {
    uv_mutex_lock(&vm->drivers_lock);
    const vm_driver *driver = driver_for(vm, target);
    if (!driver && !vm_drivers_search_path(vm, error) && !(driver = driver_for(vm, target)))
        refuse_target(vm, target, error);
    uv_mutex_unlock(&vm->drivers_lock);
    return driver;
}

/* What `after=PASS` in a target asks for: the code at each row of that pass, in place of the translation. */
typedef struct viewer {
    char pass[64]; /* "all" is each pass that runs */
    relay *out;
    bool has_met_it;
    char passes[sizeof((kvm_error *)NULL)->message]; /* the names so far, each between commas */
} viewer;

static void view(void *user, const char *pass, bool has_run, bc_code *code) {
    viewer *v = user;
    char name[sizeof v->pass];
    (void)snprintf(name, sizeof name, " %s,", pass);
    if (!strstr(v->passes, name)) strncat(v->passes, name, sizeof v->passes - strlen(v->passes) - 1);
    if (strcmp(v->pass, pass) != 0 && !(has_run && !strcmp(v->pass, "all"))) return;
    bc_arena *scratch = bc_arena_child(code->arena);
    bc_buffer text = {0};
    bc_appendf(scratch, &text, "%s; after %s%s\n", v->has_met_it ? "\n" : "", pass,
               has_run ? "" : ", which did not run here");
    bc_list_code(scratch, code, &text);
    pass_on(v->out, text.at, text.count);
    bc_arena_free(scratch);
    v->has_met_it = true;
}

static bool discard(void *user, const void *bytes, size_t size) {
    (void)user, (void)bytes, (void)size;
    return true;
}

/* Cuts a last word `after=PASS` off the variant. */
static bool take_pass(char *variant, viewer *v) {
    char *comma = strrchr(variant, ','), *word = comma ? comma + 1 : variant;
    if (strncmp(word, "after=", strlen("after=")) != 0) return false;
    bc_copy_text(v->pass, sizeof v->pass, word + strlen("after="));
    *(comma ? comma : variant) = '\0';
    return true;
}

static kvm_status emit(const kvm_function *kernel, const char *target, relay *out, kvm_error *error) {
    const vm_driver *driver = find_driver(kernel->module->vm, target, error);
    if (!driver) return error->status;
    kvm_kernel_source source;
    const kvm_function *general;
    kvm_status status = vm_general_kernel(driver, kernel, &general, error);
    if (!status) status = vm_kernel_source(driver, general, &source, error);
    if (status) return status;
    const char *words = target + strlen(driver->executor->target);
    char variant[256];
    if (strlen(words) >= sizeof variant)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "the target is longer than %zu characters",
                       sizeof variant - 1);
    bc_copy_text(variant, sizeof variant, words + (*words == ':'));
    viewer v = {.out = out};
    bc_settings settings = driver->vm->settings;
    bool views = driver->is_built_in && take_pass(variant, &v);
    settings.observer = views ? view : NULL;
    settings.user = &v;
    source.settings = &settings;

    vm_floats floats;
    vm_floats_enter(&floats);
    status =
        driver->executor->emit(&driver->services, &source, variant, views ? discard : pass_on, out, error);
    vm_floats_leave(&floats);
    if (out->refused) return bc_fail(error, KVM_ERROR_FILE, "the translation could not be written");
    if (status && status != KVM_ERROR_ARGUMENT) vm_name_kernel(kernel, error);
    if (status || !views || v.has_met_it) return status;
    return bc_fail(error, KVM_ERROR_ARGUMENT, "target '%s' has no pass '%s'; it has:%s all",
                   driver->executor->target, v.pass, v.passes);
}

kvm_status kvm_emit(const kvm_function *kernel, const char *target, kvm_writer writer, void *user,
                    kvm_error *error) {
    kvm_status status = vm_check_function(kernel, error);
    if (status) return status;
    if (kernel->code->kind != KVM_KERNEL)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "'%s' is a host function, and only kernels are translated",
                       kernel->code->name);
    if (!target || !writer)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "the %s is NULL", target ? "writer" : "target");
    kvm_error why = {0};
    why.status = emit(kernel, target, &(relay){writer, user, false}, &why);
    if (why.status && error) *error = why;
    return why.status;
}
