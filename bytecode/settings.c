#include "bytecode/settings.h"

#include "bytecode/support/error.h"
#include "bytecode/support/words.h"

#include <stdlib.h>
#include <string.h>

bool bc_is_skipped(const bc_settings *settings, const char *pass) {
    const char *list = settings->skipped;
    for (bc_word word; (word = bc_next_word(&list)).length;)
        if (bc_word_is(word, pass) || bc_word_is(word, "all")) return true;
    return false;
}

static const bc_pass *find_pass(const bc_pass *const *tables, bc_word word) {
    for (; *tables; tables++)
        for (const bc_pass *pass = *tables; pass->name; pass++)
            if (bc_word_is(word, pass->name)) return pass;
    return NULL;
}

static void offer_passes(const bc_pass *const *tables, kvm_error *error) {
    bc_hint(error, "choose from: all");
    for (const bc_pass *const *table = tables; error && *table; table++)
        for (const bc_pass *pass = *table; pass->name; pass++)
            if (pass->is_optional &&
                find_pass(tables, (bc_word){pass->name, (int)strlen(pass->name)}) == pass)
                bc_hint(error, "%s, %s", error->hint, pass->name);
}

kvm_status bc_skip_passes(bc_settings *settings, const char *list, const bc_pass *const *tables,
                          kvm_error *error) {
    if (strlen(list) >= sizeof settings->skipped)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "KVM_SKIP_PASSES is longer than %zu characters",
                       sizeof settings->skipped - 1);
    const char *rest = list;
    for (bc_word word; (word = bc_next_word(&rest)).length;) {
        const bc_pass *pass = find_pass(tables, word);
        if (pass ? pass->is_optional : bc_word_is(word, "all")) continue;
        bc_fail(error, KVM_ERROR_ARGUMENT, "KVM_SKIP_PASSES names '%.*s', which %s", word.length, word.at,
                pass ? "no kernel can do without" : "is no pass");
        offer_passes(tables, error);
        return KVM_ERROR_ARGUMENT;
    }
    strncpy(settings->skipped, list, sizeof settings->skipped - 1);
    return KVM_OK;
}

kvm_status bc_read_setting(const char *name, uint32_t least, uint32_t most, uint32_t *value,
                           kvm_error *error) {
    const char *text = getenv(name);
    *value = 0;
    if (!text || !*text) return KVM_OK;
    char *end;
    long long number = strtoll(text, &end, 10);
    if (*end || number < least || number > most)
        return bc_fail(error, KVM_ERROR_ARGUMENT, "%s is '%s'; it takes a number from %u to %u", name, text,
                       least, most);
    *value = (uint32_t)number;
    return KVM_OK;
}
