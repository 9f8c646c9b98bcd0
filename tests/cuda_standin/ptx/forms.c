/* From a mnemonic with its modifiers to the instruction that it stands for, once for each spelling. */
#include "tests/cuda_standin/machine/arithmetic.h"
#include "tests/cuda_standin/ptx/parser.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

typedef struct form {
    const char *name, *modifiers, *operands;
    computation *compute;
    action action;
    uint8_t target, version;
} form;

static const form forms[] = {
#define FORM(name, modifiers, operands, action, compute, target, version) \
    {name, modifiers, operands, compute, action, target, version},
#include "tests/cuda_standin/ptx/forms.def"
};

/* Modifiers that are newer than some instructions that take them. */
static const struct {
    const char *word;
    unsigned target, version;
} newer_modifiers[] = {
    {"relaxed", 70, 60}, {"acquire", 70, 60}, {"release", 70, 60},
    {"acq_rel", 70, 60}, {"weak", 70, 60},    {"NaN", 80, 70},
};

static const struct {
    const char *word;
    unsigned set;
} relation_words[] = {
    {"eq", IS_EQUAL},
    {"ne", IS_LESS | IS_GREATER},
    {"lt", IS_LESS},
    {"lo", IS_LESS},
    {"le", IS_LESS | IS_EQUAL},
    {"ls", IS_LESS | IS_EQUAL},
    {"gt", IS_GREATER},
    {"hi", IS_GREATER},
    {"ge", IS_GREATER | IS_EQUAL},
    {"hs", IS_GREATER | IS_EQUAL},
    {"equ", IS_UNORDERED | IS_EQUAL},
    {"neu", IS_UNORDERED | IS_LESS | IS_GREATER},
    {"ltu", IS_UNORDERED | IS_LESS},
    {"leu", IS_UNORDERED | IS_LESS | IS_EQUAL},
    {"gtu", IS_UNORDERED | IS_GREATER},
    {"geu", IS_UNORDERED | IS_GREATER | IS_EQUAL},
    {"num", IS_LESS | IS_EQUAL | IS_GREATER},
    {"nan", IS_UNORDERED},
    {"finite", CLASS_NORMAL | CLASS_SUBNORMAL},
    {"infinite", CLASS_INFINITE},
    {"number", CLASS_NORMAL | CLASS_SUBNORMAL | CLASS_INFINITE},
    {"notanumber", CLASS_NAN},
    {"normal", CLASS_NORMAL},
    {"subnormal", CLASS_SUBNORMAL},
};

const char *const space_names[SPACE_COUNT] = {"generic", "global", "shared", "local", "const", "param"};
static const char *const mode_names[MODE_COUNT] = {"",    "and", "or",  "xor", "up",     "down", "bfly",
                                                   "idx", "all", "any", "uni", "ballot", "popc", "cas"};
static const char *const float_roundings[] = {"rn", "rz", "rm", "rp"};
static const char *const integer_roundings[] = {"rni", "rzi", "rmi", "rpi"};

enum { MOST_MODIFIERS = 10, LONGEST_MNEMONIC = 96 };

typedef struct spelling {
    char name[LONGEST_MNEMONIC]; /* and after it, the modifiers' text */
    const char *modifiers[MOST_MODIFIERS];
    unsigned count;
} spelling;

static void split(parser *p, spelling *s) {
    size_t length = strlen(p->token);
    if (length >= sizeof s->name) parse_fail(p, "'%s' is no instruction", p->token);
    memcpy(s->name, p->token, length + 1);
    s->count = 0;
    for (char *dot = strchr(s->name, '.'); dot; dot = strchr(dot, '.')) {
        if (s->count == MOST_MODIFIERS) parse_fail(p, "'%s' has too many modifiers", p->token);
        *dot++ = '\0';
        s->modifiers[s->count++] = dot;
    }
}

static bool has(const spelling *s, const char *word) {
    for (unsigned i = 0; i < s->count; i++)
        if (strcmp(s->modifiers[i], word) == 0) return true;
    return false;
}

/* The number of the first of these words that the spelling has, or -1. */
static int which(const spelling *s, const char *const *words, int count) {
    for (int i = 0; i < count; i++)
        if (has(s, words[i])) return i;
    return -1;
}

static bool group_has(const char *group, const char *word) {
    for (;; group++) {
        size_t length = strcspn(group, "| ");
        if (length == strlen(word) && memcmp(group, word, length) == 0) return true;
        group += length;
        if (*group != '|') return false;
    }
}

static bool fits(const form *f, const spelling *s) {
    if (strcmp(f->name, s->name) != 0) return false;
    unsigned unused = (1U << s->count) - 1;
    for (const char *group = f->modifiers; *group; group += strspn(group, " ")) {
        bool is_optional = *group == '?';
        unsigned i = 0;
        while (i < s->count && !(unused >> i & 1 && group_has(group + is_optional, s->modifiers[i]))) i++;
        if (i == s->count && !is_optional) return false;
        unused &= ~(1U << i);
        group += strcspn(group, " ");
    }
    return unused == 0;
}

static void require(parser *p, unsigned target, unsigned version) {
    if (p->program->target < target) parse_fail(p, "%s needs .target sm_%u", p->token, target);
    if (p->program->version < version)
        parse_fail(p, "%s needs .version %u.%u", p->token, version / 10, version % 10);
}

static void read_modifiers(const spelling *s, instruction *in) {
    for (unsigned i = 0; i < s->count; i++) {
        type t = type_named(s->modifiers[i]);
        if (t.kind != TYPE_NONE) *(in->type.kind == TYPE_NONE ? &in->type : &in->source_type) = t;
    }
    for (size_t i = 0; i < COUNT_OF(relation_words); i++)
        if (has(s, relation_words[i].word)) in->relations = (uint8_t)relation_words[i].set;
    int space = which(s, space_names, SPACE_COUNT), picked = which(s, mode_names, MODE_COUNT);
    int to_float = which(s, float_roundings, 4), to_integer = which(s, integer_roundings, 4);
    if (space >= 0) in->space = (uint8_t)space;
    if (picked >= 0) in->mode = (uint8_t)picked;
    if (to_float >= 0) in->rounding = (uint8_t)to_float;
    if (to_integer >= 0) in->rounding = (uint8_t)to_integer;
    in->to_integral = to_integer >= 0;
    in->may_contract = to_float < 0;
    in->elements = has(s, "v4") ? 4 : has(s, "v2") ? 2 : 1;
    in->flushes = has(s, "ftz");
    in->saturates = has(s, "sat") || has(s, "clamp");
    in->keeps_nan = has(s, "NaN");
    in->is_noncoherent = has(s, "nc") || strcmp(s->name, "ldu") == 0;
    in->is_aligned = has(s, "aligned") || strcmp(s->name, "bar") == 0;
    in->gives_carry = has(s, "cc");
    in->takes_carry = strcmp(s->name, "addc") == 0 || strcmp(s->name, "subc") == 0;
}

/* A conversion names a rounding exactly when it may need one. */
static void check_conversion(parser *p, const instruction *in) {
    type to = in->type, from = in->source_type;
    bool is_same_float = is_float(to) && to.kind == from.kind && to.bits == from.bits;
    bool needs_integral = is_float(from) && !is_float(to);
    bool needs_rounding = is_float(to) && !is_same_float && (!is_float(from) || to.bits <= from.bits);
    if (needs_rounding == in->may_contract || (needs_integral != in->to_integral && !is_same_float))
        parse_fail(p, "%s has the wrong kind of rounding modifier", p->token);
    if (in->flushes && !(is_float(to) && to.bits == 32) && !(is_float(from) && from.bits == 32))
        parse_fail(p, "%s has .ftz, but no .f32", p->token);
}

static instruction decode(parser *p, const char **operands) {
    spelling s;
    split(p, &s);
    const form *f = forms;
    while (f < forms + COUNT_OF(forms) && !fits(f, &s)) f++;
    if (f == forms + COUNT_OF(forms))
        parse_fail(p, "'%s' is no instruction that the stand-in knows", p->token);
    require(p, f->target, f->version);
    for (size_t i = 0; i < COUNT_OF(newer_modifiers); i++)
        if (has(&s, newer_modifiers[i].word))
            require(p, newer_modifiers[i].target, newer_modifiers[i].version);

    instruction in = {.compute = f->compute, .action = (uint8_t)f->action, .skip_if = 1};
    for (unsigned i = 0; i < MOST_OUTPUTS; i++) in.out[i] = SLOT_SINK;
    read_modifiers(&s, &in);
    if (in.compute == convert) check_conversion(p, &in);
    if (in.elements * in.type.bits > 128) parse_fail(p, "%s moves more than 128 bits", p->token);
    *operands = f->operands;
    return in;
}

static int compare_mnemonics(const void *a, const void *b) {
    return strcmp(*(const char *const *)a, *(const char *const *)b);
}

const decoded *decode_mnemonic(parser *p) {
    const char *key = p->token;
    decoded **known = tfind(&key, &p->program->mnemonics, compare_mnemonics);
    if (known) return *known;
    const char *operands;
    instruction prototype = decode(p, &operands);
    decoded *d = allocate_zeros(1, sizeof *d);
    *d = (decoded){copy_text(key, strlen(key)), operands, prototype};
    d->prototype.mnemonic = d->mnemonic;
    if (!tsearch(d, &p->program->mnemonics, compare_mnemonics)) abort();
    return d;
}

static void free_decoded(void *node) {
    free(((decoded *)node)->mnemonic);
    free(node);
}

void free_mnemonics(void *tree) {
    tdestroy(tree, free_decoded);
}
