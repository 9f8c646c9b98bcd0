/* A block written on a command line. Its literals are first listed, and then each is read as its member's
 * type.
 */
#include "tools/blocks/internal.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char SPACES[] = " \t\r\n", DELIMITERS[] = ",:[]{} \t\r\n";

typedef struct reader {
    char *next; /* in a copy of the text */
    char **literals;
    uint64_t count;
    bool may_be_words; /* a list without structure, for a parameter that takes words */
    unsigned char *memory;
    kvm_error *error;
} reader;

static bool take(reader *r, int wanted) {
    r->next += strspn(r->next, SPACES);
    if (*r->next != wanted) return false;
    r->next += wanted != '\0';
    return true;
}

static bool expected(reader *r, const char *what) {
    if (take(r, '\0')) return ARRAY_BAD(r->error, "expected %s at the end", what);
    return ARRAY_BAD(r->error, "expected %s at '%.20s'", what, r->next);
}

static bool expect(reader *r, int wanted) {
    return take(r, wanted) || expected(r, (char[]){'\'', (char)wanted, '\'', 0});
}

static bool list_literal(reader *r) {
    r->next += strspn(r->next, SPACES);
    size_t length = strcspn(r->next, DELIMITERS);
    if (!length) return expected(r, "a value");
    r->literals[r->count++] = r->next;
    r->next += length;
    return true;
}

/* A member's name may stand before its value. */
static bool skip_name(reader *r, const char *name) {
    char *start = r->next += strspn(r->next, SPACES);
    size_t length = strcspn(start, DELIMITERS);
    r->next += length;
    bool is_named = take(r, ':');
    if (is_named && strlen(name) == length && !memcmp(start, name, length)) return true;
    r->next = start;
    return !is_named || ARRAY_BAD(r->error, "expected the member '%s' at '%.20s'", name, start);
}

static bool list_part(reader *r, block *b, block_part *part) {
    if (part_is(part, KVM_LAYOUT_SCALAR)) return list_literal(r);
    bool is_struct = part_is(part, KVM_LAYOUT_STRUCT);
    int closer = is_struct && take(r, '{') ? '}' : ']';
    if (closer == ']' && !expect(r, '[')) return false;
    if (part == b->open && take(r, closer)) return true;
    uint64_t k = 0;
    do {
        block_part *inner = &part->parts[is_struct ? k : 0];
        if ((is_struct && !skip_name(r, inner->layout->name)) || !list_part(r, b, inner)) return false;
    } while (++k != part->length && take(r, ','));
    if (part == b->open) part->length = k;
    return expect(r, k == part->length ? closer : ',');
}

/* Literals with commas between them, and perhaps one pair of brackets around them all. */
static bool list_flat(reader *r) {
    bool has_brackets = take(r, '[');
    if (has_brackets && take(r, ']')) return true;
    do {
        if (!list_literal(r)) return false;
    } while (take(r, ','));
    return !has_brackets || expect(r, ']');
}

/* A held scalar takes one byte, so that its offset is its literal's number. */
static bool fit_literals(reader *r, block *b, unsigned readings) {
    const char *start = r->next + strspn(r->next, SPACES);
    bool is_flat = *start != '{' && (*start != '[' || !strpbrk(start + 1, "[{"));
    if (!(is_flat ? list_flat(r) : list_part(r, b, b->root))) return false;
    if (!take(r, '\0')) return expected(r, "nothing more");
    r->may_be_words = is_flat && b->type.scalar == KVM_U32;
    array values = {.scalar = KVM_U8, .axes = 1, .shape = {r->count}};
    /* Floats cannot be meant as the block's words, which are what has padding. */
    bool prefers_packed = !is_flat || (b->has_floats && readings & READ_PACKED);
    if (prefers_packed && (b->open || r->count == part_scalars(b->root)) &&
        block_fit_numbers(b, &values, READ_PACKED, r->error))
        return true;
    return block_fit_numbers(b, &values, readings, r->error);
}

static bool check_not_bits(const char *text, kvm_error *error) {
    uint32_t word;
    if (kvm_parse_scalar(text, KVM_U32, &word, NULL) != KVM_OK || !may_be_float_bits(word)) return true;
    array_set_error(error, KVM_ERROR_ARGUMENT, "%s may be a number or the bits of an f32", text);
    array_set_hint(error, "for the number write %" PRIu32 ".0, and for the bits write words:LIST", word);
    return false;
}

static bool parse_run(void *user, const block_run *run, uint64_t *failed, kvm_error *error) {
    reader *r = user;
    for (*failed = 0; *failed < run->count; ++*failed) {
        char *literal = r->literals[run->from_offset + *failed * run->from_stride];
        literal[strcspn(literal, DELIMITERS)] = '\0';
        const char *text = literal;
        if (run->to->scalar == KVM_U32 && (!strcmp(text, "true") || !strcmp(text, "false")))
            text = *text == 't' ? "1" : "0";
        if (r->may_be_words && run->to->scalar == KVM_F32 && !check_not_bits(text, error)) return false;
        _Alignas(uint64_t) unsigned char scalar[sizeof(uint64_t)];
        if (kvm_parse_scalar(text, run->to->scalar, scalar, error) != KVM_OK) return false;
        memcpy(r->memory + run->to_offset + *failed * run->to_stride, scalar,
               kvm_scalar_size(run->to->scalar));
    }
    return true;
}

bool block_read_text(block *b, const char *text, unsigned readings, unsigned char **memory,
                     kvm_error *error) {
    char *copy = strdup(text);
    /* Each literal but the last takes a character and a comma. */
    reader r = {.next = copy, .literals = calloc(strlen(text) / 2 + 1, sizeof(char *)), .error = error};
    bool done = copy && r.literals ? fit_literals(&r, b, readings) : ARRAY_NO_MEMORY(error);
    if (done) {
        *memory = r.memory = calloc(block_size(b, b->passed) + 1, 1);
        done =
            r.memory ? block_visit(b, BLOCK_HELD, b->passed, parse_run, &r, error) : ARRAY_NO_MEMORY(error);
    }
    free(r.literals);
    free(copy);
    return done;
}
