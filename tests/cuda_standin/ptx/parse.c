/* A PTX module's directives: its header, variables, kernels and line information. */
#include "tests/cuda_standin/ptx/parser.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

/* Each target, and the PTX version that brought it. */
static const struct {
    const char *name;
    unsigned number, version;
} targets[] = {
    {"sm_60", 60, 50},   {"sm_61", 61, 50},   {"sm_62", 62, 50},   {"sm_70", 70, 60},
    {"sm_72", 72, 61},   {"sm_75", 75, 63},   {"sm_80", 80, 70},   {"sm_86", 86, 71},
    {"sm_87", 87, 74},   {"sm_89", 89, 78},   {"sm_90", 90, 78},   {"sm_100", 100, 86},
    {"sm_103", 103, 88}, {"sm_110", 110, 90}, {"sm_120", 120, 87}, {"sm_121", 121, 88},
};

enum {
    MOST_LOCAL = 512 << 10,
    MOST_PARAMETERS = 4096,
    MOST_PARAMETERS_SINCE_8_1 = 32764,
    MOST_REGISTERS = 1 << 24
};

static void parse_header(parser *p) {
    program *m = p->program;
    expect(p, ".version");
    const char *v = p->token;
    if (p->kind != TOKEN_NUMBER || strlen(v) != 3 || v[1] != '.') parse_fail(p, "'%s' is no version", v);
    m->version = (unsigned)(v[0] - '0') * 10 + (unsigned)(v[2] - '0');
    if (m->version > p->host->newest_version) {
        p->status = ERROR_UNSUPPORTED_PTX_VERSION;
        parse_fail(p, ".version %s is newer than the driver", v);
    }
    advance(p);
    expect(p, ".target");
    size_t i = 0;
    while (i < COUNT_OF(targets) && !at(p, targets[i].name)) i++;
    if (i == COUNT_OF(targets)) parse_fail(p, "'%s' is no target that the stand-in knows", p->token);
    if (m->version < targets[i].version) parse_fail(p, ".target %s is newer than the .version", p->token);
    m->target = targets[i].number;
    if (m->target > p->host->capability) parse_fail(p, ".target %s is newer than the device", p->token);
    advance(p);
    expect(p, ".address_size");
    expect(p, "64");
}

static type parse_type(parser *p) {
    type t = type_named(p->token[0] == '.' ? p->token + 1 : "");
    if (t.kind == TYPE_NONE) parse_fail(p, "expected a type, found '%s'", p->token);
    advance(p);
    return t;
}

static void check_name(parser *p) {
    if (p->kind != TOKEN_WORD || strpbrk(p->token, ".:") || at(p, "_") || at(p, "$") || at(p, "%") ||
        at(p, "WARP_SZ"))
        parse_fail(p, "expected a name, found '%s'", p->token);
}

static void parse_registers(parser *p) {
    type t = parse_type(p);
    do {
        char name[LONGEST_TOKEN + 1];
        check_name(p);
        char *end = stpcpy(name, p->token);
        advance(p);
        uint32_t count = 1;
        if (accept(p, "<")) {
            memcpy(end, "<", 2);
            count = parse_count(p);
            if (count > MOST_REGISTERS) parse_fail(p, "too many registers");
            expect(p, ">");
        }
        symbol *s = symbol_declare(p, name, SYMBOL_REGISTER);
        s->type = t;
        s->count = count;
        s->slots = allocate_zeros(count, sizeof *s->slots);
    } while (accept(p, ","));
    expect(p, ";");
}

static uint64_t space_limit(const parser *p, state_space space) {
    switch (space) {
    case SPACE_SHARED: return MOST_STATIC_SHARED;
    case SPACE_CONST: return MOST_CONSTANT;
    case SPACE_LOCAL: return MOST_LOCAL;
    default:
        return p->program->version >= 81 && p->program->target >= 70 ? MOST_PARAMETERS_SINCE_8_1
                                                                     : MOST_PARAMETERS;
    }
}

/* Gives the variable its address. Returns its bytes, if the module holds them. */
static uint8_t *place_variable(parser *p, variable *v, uint32_t alignment) {
    program *m = p->program;
    if (v->space == SPACE_GLOBAL) {
        const region *r = region_add(m->memory, REGION_VARIABLE, p->host->device, v->size);
        if (!r) parse_fail(p, "no memory for %s", v->name);
        v->address = r->address;
        return memset(r->bytes, 0, v->size);
    }
    if (m->variable_count > MOST_VARIABLES) parse_fail(p, "more variables than the stand-in can hold");
    v->address = ((uint64_t)m->variable_count << VARIABLE_SHIFT) + alignment;
    if (v->is_dynamic) return NULL;
    uint64_t *used =
        &(p->kernel && v->space != SPACE_CONST ? p->kernel->space_size : p->module_space_size)[v->space];
    v->storage = (*used + alignment - 1) / alignment * alignment;
    *used = v->storage + v->size;
    if (*used > space_limit(p, v->space))
        parse_fail(p, "%" PRIu64 " bytes of .%s are more than the %" PRIu64 " allowed", *used,
                   space_names[v->space], space_limit(p, v->space));
    return v->space == SPACE_CONST ? m->constants + v->storage : NULL;
}

static void parse_initializer(parser *p, const variable *v, type t, uint8_t *bytes) {
    if (!bytes) parse_fail(p, "a variable in .%s takes no initial value", space_names[v->space]);
    bool has_braces = accept(p, "{");
    uint64_t filled = 0, size = t.bits / 8;
    do {
        if (filled == v->size) parse_fail(p, "too many values for %s", v->name);
        uint64_t value = parse_literal(p, t);
        memcpy(bytes + filled, &value, size);
        filled += size;
    } while (has_braces && accept(p, ","));
    if (has_braces) expect(p, "}");
}

static uint32_t parse_alignment(parser *p) {
    if (!accept(p, ".align")) return 0;
    uint32_t alignment = parse_count(p);
    if (alignment == 0 || alignment & (alignment - 1) || alignment > 4096) parse_fail(p, "a bad alignment");
    return alignment;
}

/* What a pointer parameter says about its target is only a hint. */
static void skip_pointer_attributes(parser *p) {
    if (accept(p, ".ptr.global.align") || accept(p, ".ptr.align")) {
        parse_count(p);
    } else if (accept(p, ".ptr")) {
        accept(p, ".global");
        parse_alignment(p);
    }
}

static void parse_variable(parser *p, state_space space, bool is_extern) {
    program *m = p->program;
    uint32_t alignment = parse_alignment(p);
    type t = parse_type(p);
    if (t.kind == TYPE_PREDICATE) parse_fail(p, "only registers hold predicates");
    if (space == SPACE_PARAM) skip_pointer_attributes(p);
    check_name(p);
    symbol_declare(p, p->token, SYMBOL_VARIABLE)->index = (uint32_t)m->variable_count;
    APPEND(m->variables, m->variable_count,
           (variable){.name = copy_text(p->token, strlen(p->token)), .space = space, .size = t.bits / 8});
    variable *v = &m->variables[m->variable_count - 1];
    advance(p);
    while (accept(p, "[")) {
        v->is_dynamic = is_extern && space == SPACE_SHARED && at(p, "]");
        if (!v->is_dynamic) v->size *= parse_count(p);
        if (v->size == 0 || v->size > UINT32_MAX) parse_fail(p, "%s has a bad size", v->name);
        expect(p, "]");
    }
    if (is_extern && !v->is_dynamic) parse_fail(p, "nothing defines %s", v->name);
    uint8_t *bytes = place_variable(p, v, alignment > t.bits / 8U ? alignment : t.bits / 8U);
    if (accept(p, "=")) parse_initializer(p, v, t, bytes);
}

static bool accept_variable_declaration(parser *p, bool is_extern) {
    for (state_space space = SPACE_GLOBAL; space <= SPACE_CONST; space++) {
        if (p->token[0] != '.' || strcmp(p->token + 1, space_names[space]) != 0) continue;
        if (space == SPACE_LOCAL && !p->kernel) parse_fail(p, ".local stands outside a kernel");
        advance(p);
        parse_variable(p, space, is_extern);
        expect(p, ";");
        return true;
    }
    return false;
}

static void skip_line(parser *p, uint32_t line) {
    while (p->line == line && p->kind != TOKEN_END) advance(p);
}

static void parse_location(parser *p) {
    uint32_t line = p->line;
    p->source_file = parse_count(p);
    p->source_line = parse_count(p);
    parse_count(p);
    if (at(p, ",")) skip_line(p, line); /* where it was inlined */
}

static void parse_file(parser *p) {
    uint32_t line = p->line, number = parse_count(p);
    if (p->kind != TOKEN_STRING) parse_fail(p, ".file needs a name in quotes");
    APPEND(p->program->files, p->program->file_count,
           (source_file){number, copy_text(p->token + 1, strlen(p->token) - 2)});
    advance(p);
    if (at(p, ",")) skip_line(p, line); /* its time and size */
}

static bool accept_pragma(parser *p) {
    if (!accept(p, ".pragma")) return false;
    if (p->kind != TOKEN_STRING) parse_fail(p, ".pragma needs a string");
    advance(p);
    expect(p, ";");
    return true;
}

static void parse_label(parser *p) {
    check_name(p);
    uint32_t number = label_number(p, p->token);
    if (p->label_places[number] != LABEL_UNPLACED) parse_fail(p, "the label %s stands twice", p->token);
    p->label_places[number] = (uint32_t)p->kernel->length;
    p->last_label_place = p->kernel->length;
    advance(p);
    expect(p, ":");
}

static void parse_body(parser *p) {
    expect(p, "{");
    for (unsigned outside = p->depth - 1; p->depth > outside;) {
        if (accept(p, "{")) {
            scope_open(p);
        } else if (accept(p, "}")) {
            scope_close(p);
        } else if (accept(p, ".reg")) {
            parse_registers(p);
        } else if (accept(p, ".loc")) {
            parse_location(p);
        } else if (p->kind == TOKEN_WORD && p->next[strspn(p->next, " \t")] == ':') {
            parse_label(p);
        } else if (!accept_pragma(p) && !accept_variable_declaration(p, false)) {
            parse_instruction(p);
        }
    }
}

static uint32_t parse_block_shape(parser *p, uint32_t shape[3]) {
    uint64_t threads = 1;
    for (unsigned axis = 0; axis < 3; axis++) {
        shape[axis] = axis == 0 || accept(p, ",") ? parse_count(p) : 1;
        threads *= shape[axis];
        if (threads == 0 || threads > MOST_THREADS) parse_fail(p, "no block has this shape");
    }
    return (uint32_t)threads;
}

static void parse_tuning(parser *p) {
    kernel *k = p->kernel;
    uint32_t largest[3] = {0};
    for (;;) {
        if (accept(p, ".maxntid")) {
            k->most_threads = parse_block_shape(p, largest);
        } else if (accept(p, ".reqntid")) {
            k->most_threads = parse_block_shape(p, k->required_block);
        } else if (accept(p, ".minnctapersm") || accept(p, ".maxnreg")) {
            parse_count(p);
        } else if (!accept_pragma(p)) {
            break;
        }
    }
    if (largest[0] && k->required_block[0]) parse_fail(p, ".maxntid and .reqntid exclude each other");
}

static void resolve_branches(parser *p) {
    for (instruction *in = p->kernel->code; in < p->kernel->code + p->kernel->length; in++) {
        if (in->action != DO_BRANCH) continue;
        in->offset = p->label_places[in->offset];
        if (in->offset != LABEL_UNPLACED) continue;
        p->line = in->line;
        parse_fail(p, "the branch's label stands nowhere");
    }
}

static void parse_kernel(parser *p) {
    program *m = p->program;
    check_name(p);
    symbol_declare(p, p->token, SYMBOL_LABEL);
    APPEND(m->kernels, m->kernel_count,
           (kernel){.name = copy_text(p->token, strlen(p->token)),
                    .program = m,
                    .first_parameter = m->variable_count,
                    .most_threads = MOST_THREADS});
    kernel *k = p->kernel = &m->kernels[m->kernel_count - 1];
    k->space_size[SPACE_SHARED] = p->module_space_size[SPACE_SHARED];
    for (unsigned slot = 0; slot < FIXED_SLOTS; slot++)
        APPEND(k->slots, k->slot_count, (initial_slot){0, slot == SLOT_CARRY});
    p->label_count = p->last_label_place = p->source_line = 0;
    advance(p);
    scope_open(p);
    if (accept(p, "(") && !accept(p, ")")) {
        do {
            expect(p, ".param");
            parse_variable(p, SPACE_PARAM, false);
            k->parameter_count++;
        } while (accept(p, ","));
        expect(p, ")");
    }
    parse_tuning(p);
    parse_body(p);
    APPEND(k->code, k->length,
           (instruction){.action = DO_EXIT, .skip_if = 1, .mnemonic = "ret", .line = p->line});
    resolve_branches(p);
    k->most_dynamic_shared = MOST_STATIC_SHARED - (uint32_t)k->space_size[SPACE_SHARED];
    p->kernel = NULL;
}

static void check_locations(parser *p, const kernel *k) {
    for (const instruction *in = k->code; in < k->code + k->length; in++) {
        bool is_declared = in->source_line == 0;
        for (size_t i = 0; i < p->program->file_count; i++)
            is_declared |= p->program->files[i].number == in->source_file;
        if (is_declared) continue;
        p->line = in->line;
        parse_fail(p, "no .file has the number %u", in->source_file);
    }
}

static void parse_module(parser *p) {
    scope_open(p);
    advance(p);
    parse_header(p);
    while (p->kind != TOKEN_END) {
        bool is_extern = accept(p, ".extern");
        if (!is_extern && !accept(p, ".visible")) accept(p, ".weak");
        if (accept(p, ".entry")) {
            parse_kernel(p);
        } else if (accept(p, ".file")) {
            parse_file(p);
        } else if (accept(p, ".section")) {
            while (p->kind != TOKEN_END && !accept(p, "}")) advance(p);
        } else if (!accept_pragma(p) && !accept_variable_declaration(p, is_extern)) {
            parse_fail(p, "'%s' is no directive that the stand-in knows", p->token);
        }
    }
    for (size_t i = 0; i < p->program->kernel_count; i++) check_locations(p, &p->program->kernels[i]);
}

static void parse_until_fault(parser *p) {
    if (setjmp(p->failure) == 0) parse_module(p);
}

result program_parse(const char *text, const ptx_host *host, program **out, char message[MESSAGE_SIZE]) {
    parser p = {.host = host, .next = text, .next_line = 1, .message = message};
    p.program = allocate_zeros(1, sizeof(program));
    p.program->memory = host->memory;
    p.program->constants = allocate_zeros(MOST_CONSTANT, 1);
    parse_until_fault(&p);
    while (p.depth > 0) scope_close(&p);
    free(p.label_places);
    if (p.status != SUCCESS) program_free(p.program);
    *out = p.status == SUCCESS ? p.program : NULL;
    return p.status;
}

void program_free(program *p) {
    for (size_t i = 0; i < p->kernel_count; i++) {
        free(p->kernels[i].name);
        free(p->kernels[i].code);
        free(p->kernels[i].slots);
    }
    for (size_t i = 0; i < p->variable_count; i++) {
        const variable *v = &p->variables[i];
        if (v->space == SPACE_GLOBAL && v->address)
            region_remove(p->memory, region_find(p->memory, v->address));
        free(v->name);
    }
    for (size_t i = 0; i < p->file_count; i++) free(p->files[i].name);
    free_mnemonics(p->mnemonics);
    free(p->kernels);
    free(p->variables);
    free(p->files);
    free(p->constants);
    free(p);
}
