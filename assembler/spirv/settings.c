/* Defines that stand for what a Vulkan program sets outside its shader, such as `-D tex.filter=nearest`. */
#include "assembler/spirv/importer.h"

#include <stdlib.h>
#include <string.h>

void spv_refuse_define(spv_importer *im, const char *define, const char *why) {
    im->fault->message = bc_sprintf(im->request->module->arena, "-D %s: %s", define, why);
    bc_throw(im->arena, KVM_ERROR_ARGUMENT);
}

/* The last one wins. */
static const char *find_define(spv_importer *im, const char *name) {
    const char *found = NULL;
    size_t length = strlen(name);
    spv_charge(im, im->request->define_count / 16);
    for (size_t i = 0; i < im->request->define_count; i++) {
        const char *define = im->request->defines[i];
        if (strcspn(define, "=") != length || strncmp(define, name, length) != 0) continue;
        im->request->defines_used[i] = true;
        found = define;
    }
    return found;
}

static const char *value_of(const char *define) {
    return strchr(define, '=') ? strchr(define, '=') + 1 : "1";
}

const char *spv_find_setting(spv_importer *im, const char *owner, const char *key) {
    return find_define(im, bc_sprintf(im->scratch, "%s.%s", owner, key));
}

uint32_t spv_read_choice(spv_importer *im, const char *define, const char *const *choices, uint32_t count) {
    bc_buffer list = {0};
    for (uint32_t k = 0; k < count; k++) {
        if (!strcmp(value_of(define), choices[k])) return k;
        bc_appendf(im->scratch, &list, "%s%s",
                   !k              ? "the value must be "
                   : k + 1 < count ? ", "
                                   : " or ",
                   choices[k]);
    }
    spv_refuse_define(im, define, list.at);
}

uint32_t spv_read_count(spv_importer *im, const char *define) {
    char *end;
    unsigned long count = strtoul(value_of(define), &end, 10);
    if (*end || !count || count > BC_MAX_KERNEL_PARAMS)
        spv_refuse_define(im, define,
                          bc_sprintf(im->scratch, "the value must be from 1 to %d", BC_MAX_KERNEL_PARAMS));
    return (uint32_t)count;
}

bool spv_wants_robust_access(spv_importer *im) {
    static const char *const truths[] = {"0", "1", "false", "true"};
    const char *define = find_define(im, "robust_access");
    return define && spv_read_choice(im, define, truths, BC_COUNT(truths)) % 2;
}

static uint32_t sampler_setting(spv_importer *im, const char *name, const char *key,
                                const char *const *choices, uint32_t count) {
    const char *for_all = spv_find_setting(im, "sampler", key), *own = spv_find_setting(im, name, key);
    uint32_t choice = for_all ? spv_read_choice(im, for_all, choices, count) : 0;
    return own ? spv_read_choice(im, own, choices, count) : choice;
}

spv_sampler spv_read_sampler(spv_importer *im, const char *name) {
    static const char *const filters[] = {"linear", "nearest"};
    static const char *const addresses[] = {"clamp", "repeat", "mirror", "border"};
    static const char *const comparisons[] = {"less_equal", "less", "greater_equal", "greater"};
    static const bc_op compare_ops[] = {BC_LE, BC_LT, BC_GE, BC_GT};
    spv_sampler sampler;
    sampler.is_nearest = sampler_setting(im, name, "filter", filters, BC_COUNT(filters));
    sampler.address = (spv_address)sampler_setting(im, name, "address", addresses, BC_COUNT(addresses));
    sampler.compare = compare_ops[sampler_setting(im, name, "compare", comparisons, BC_COUNT(comparisons))];
    return sampler;
}
