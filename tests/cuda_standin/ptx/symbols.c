/* Names in scope. A register gets its slot when it is first used, so that frames stay small. */
#include "tests/cuda_standin/ptx/parser.h"

#include <inttypes.h>
#include <search.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { KERNEL_SCOPE = 1 };

static int compare_names(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

static void free_symbol(void *node) {
    symbol *s = node;
    free(s->name);
    free(s->slots);
    free(s);
}

void scope_open(parser *p) {
    if (p->depth == DEEPEST_SCOPE) parse_fail(p, "blocks nest too deeply");
    p->scopes[p->depth++] = NULL;
}

void scope_close(parser *p) {
    tdestroy(p->scopes[--p->depth], free_symbol);
}

static symbol *find_in(void *const *scope, const char *name) {
    symbol **found = tfind(&name, scope, compare_names);
    return found ? *found : NULL;
}

static symbol *add_to(void **scope, const char *name, symbol_kind kind) {
    symbol *s = allocate_zeros(1, sizeof *s);
    s->name = copy_text(name, strlen(name));
    s->kind = kind;
    if (!tsearch(s, scope, compare_names)) abort();
    return s;
}

symbol *symbol_declare(parser *p, const char *name, symbol_kind kind) {
    void **scope = &p->scopes[p->depth - 1];
    if (find_in(scope, name)) parse_fail(p, "'%s' is declared twice", name);
    return add_to(scope, name, kind);
}

const symbol *symbol_find(const parser *p, const char *name) {
    for (unsigned depth = p->depth; depth-- > 0;) {
        const symbol *s = find_in(&p->scopes[depth], name);
        if (s) return s;
    }
    return NULL;
}

static uint32_t new_slot(parser *p, uint64_t value, bool is_undefined) {
    APPEND(p->kernel->slots, p->kernel->slot_count, (initial_slot){value, is_undefined});
    return (uint32_t)p->kernel->slot_count - 1;
}

/* Finds %r<N> for the name %r12. */
static const symbol *find_numbered(const parser *p, const char *name, unsigned long *number) {
    char key[LONGEST_TOKEN + 1];
    size_t stem = strlen(name);
    while (stem > 0 && name[stem - 1] >= '0' && name[stem - 1] <= '9') stem--;
    if (name[stem] == '\0') return NULL;
    memcpy(stpncpy(key, name, stem), "<", 2);
    *number = strtoul(name + stem, NULL, 10);
    return symbol_find(p, key);
}

bool register_find(parser *p, const char *name, uint32_t *slot, type *t) {
    unsigned long number = 0;
    const symbol *s = symbol_find(p, name);
    if (!s) s = find_numbered(p, name, &number);
    if (!s || s->kind != SYMBOL_REGISTER || number >= s->count) return false;
    uint64_t garbage = UINT64_MAX / 0xff * GARBAGE_BYTE & low_bits(s->type.bits);
    if (!s->slots[number]) s->slots[number] = new_slot(p, garbage, true);
    *slot = s->slots[number];
    *t = s->type;
    return true;
}

uint32_t literal_slot(parser *p, uint64_t value) {
    char name[20];
    snprintf(name, sizeof name, "#%" PRIx64, value);
    symbol *s = find_in(&p->scopes[KERNEL_SCOPE], name);
    if (!s) {
        s = add_to(&p->scopes[KERNEL_SCOPE], name, SYMBOL_LITERAL);
        s->index = new_slot(p, value, false);
    }
    return s->index;
}

uint32_t label_number(parser *p, const char *name) {
    symbol *s = find_in(&p->scopes[KERNEL_SCOPE], name);
    if (!s) {
        s = add_to(&p->scopes[KERNEL_SCOPE], name, SYMBOL_LABEL);
        s->index = (uint32_t)p->label_count;
        APPEND(p->label_places, p->label_count, LABEL_UNPLACED);
    }
    if (s->kind != SYMBOL_LABEL) parse_fail(p, "'%s' is no label", name);
    return s->index;
}
