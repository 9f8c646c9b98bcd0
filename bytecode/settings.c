#include "bytecode/settings.h"

#include "bytecode/support/error.h"

#include <string.h>

/* Steps `*list` to its next name, and returns that name's length; 0 at the end. */
static size_t next_name(const char **list) {
    *list += strspn(*list, ", ");
    return strcspn(*list, ", ");
}

static bool is_named(const char *name, const char *word, size_t length) {
    return strlen(name) == length && !memcmp(name, word, length);
}

bool bc_is_skipped(const bc_settings *settings, const char *pass) {
    size_t length;
    for (const char *at = settings->skipped; (length = next_name(&at)); at += length)
        if (is_named(pass, at, length) || is_named("all", at, length)) return true;
    return false;
}

static const bc_pass *find_pass(const bc_pass *const *tables, const char *word, size_t length) {
    for (; *tables; tables++)
        for (const bc_pass *pass = *tables; pass->name; pass++)
            if (is_named(pass->name, word, length)) return pass;
    return NULL;
}

static void offer_passes(const bc_pass *const *tables, kvm_error *error) {
    bc_hint(error, "choose from: all");
    for (const bc_pass *const *table = tables; error && *table; table++)
        for (const bc_pass *pass = *table; pass->name; pass++)
            if (pass->is_optional && find_pass(tables, pass->name, strlen(pass->name)) == pass)
                bc_hint(error, "%s, %s", error->hint, pass->name);
}

kvm_status bc_skip_passes(bc_settings *settings, const char *list, const bc_pass *const *tables,
                          kvm_error *error) {
    if (strlen(list) >= sizeof settings->skipped)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "KVM_SKIP_PASSES is longer than %zu characters",
                       sizeof settings->skipped - 1);
    size_t length;
    for (const char *at = list; (length = next_name(&at)); at += length) {
        const bc_pass *pass = find_pass(tables, at, length);
        if (pass ? pass->is_optional : is_named("all", at, length)) continue;
        bc_fail(error, KVM_ERROR_ARGUMENT, "KVM_SKIP_PASSES names '%.*s', which %s", (int)length, at,
                pass ? "no kernel can do without" : "is no pass");
        offer_passes(tables, error);
        return KVM_ERROR_ARGUMENT;
    }
    strncpy(settings->skipped, list, sizeof settings->skipped - 1);
    return KVM_OK;
}
