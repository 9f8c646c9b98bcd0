/* The state of one assembly, and its stages.
 *
 * Top-level names come in any order, so a first sweep only notes where each declaration starts. Constants,
 * tables, function headers and bodies are then read in turn, and the verifier has the last word.
 * An error abandons its statement by a throw, and the next statement is read as if nothing had happened. */
#ifndef ASSEMBLER_CONTEXT_H
#define ASSEMBLER_CONTEXT_H

#include "assembler/assembler.h"
#include "assembler/lexer.h"
#include "assembler/typing.h"

enum { ASM_MAX_ERRORS = 100 };

/* Sources and the module's files have the same indices. */
typedef struct asm_source {
    const char *text; /* after any byte order mark */
    uint32_t size;
    char newline;
    uint32_t depth;       /* of includes; 0 for the main source */
    asm_span included_at; /* unless it is the main source */
    asm_lexer resume;     /* where the first sweep goes on after an include */
    bool is_shader;       /* or part of one: the lexer never reads it */
    bool is_library;      /* one of std/, for one type */
    bool is_python;       /* it says `dialect python` */
    bool is_open;         /* the first sweep has not reached its end */
} asm_source;

typedef enum asm_symbol_kind { ASM_SYMBOL_CONSTANT, ASM_SYMBOL_TABLE, ASM_SYMBOL_FUNCTION } asm_symbol_kind;

/* A use of a BROKEN symbol draws no further error. */
typedef enum asm_symbol_state { ASM_UNREAD, ASM_READING, ASM_READY, ASM_BROKEN } asm_symbol_state;

typedef struct asm_symbol {
    const char *name;
    asm_span span;
    asm_symbol_kind kind;
    asm_symbol_state state;
    asm_lexer start;    /* at the declaration's keyword */
    uint32_t index;     /* of the module's table or function */
    bool is_imported;   /* a kernel from a shader */
    bool is_library;    /* it comes from std/ */
    bool is_unused;     /* a function of the library that the module leaves out */
    bool has_end;       /* a function's */
    const char *define; /* a constant's "NAME=VALUE", or NULL */
    asm_number value;   /* a constant's */
    /* The header of a func that is written out at its calls, where a type that it leaves out is KVM_NO_TYPE.
     */
    const bc_function *pattern;
} asm_symbol;

/* Where a value is written in an instruction or a header. */
typedef struct asm_mark {
    bc_ref value;
    asm_span span;
} asm_mark;

typedef struct asm_site {
    asm_span span;
    uint32_t first_mark, mark_count;
} asm_site;

/* Where one function's parts stand in the text, for the verifier's faults. */
typedef struct asm_layout {
    asm_site header;
    asm_span end;
    uint32_t first_site; /* then one for each instruction */
    asm_span call;       /* for which a func was written out; else of line 0 */
    bool infers_results;
    bool is_weak;     /* its inferred results come from literals alone */
    bool prefers_f64; /* for such results */
    bool is_faulty;
    bool is_imported; /* from a shader: it has lines, but no sites */
} asm_layout;

typedef struct asm_message {
    kvm_severity severity;
    asm_span span; /* line 0: the source as a whole */
    const char *text, *hint;
} asm_message;

/* Code from `from` on, in generated source, was made from the user's code at `to`. */
typedef struct asm_origin {
    bc_loc from, to;
} asm_origin;

/* A place whose column has been counted. */
typedef struct asm_cursor {
    asm_span span;
    uint32_t column;
} asm_cursor;

typedef struct asm_context {
    bc_arena *arena; /* for what the module does not keep */
    bc_module *module;
    const asm_options *options;
    kvm_error *error;

    BC_LIST(asm_source) sources;
    bc_map source_ids;    /* by device and inode, plus one */
    bc_map shader_files;  /* by the name that a shader uses, plus one */
    bc_map library_files; /* 1 for the name of each that has been read */
    bool *defines_used;   /* by a shader */
    size_t source_bytes;
    asm_lexer lexer;
    asm_cursor cursor;
    BC_LIST(asm_origin) origins; /* in the order of the main source */

    BC_LIST(asm_symbol) symbols;
    bc_map symbol_names; /* plus one */
    uint64_t exact_work; /* spent on the arithmetic of constants */

    BC_LIST(asm_layout) layouts; /* one for each function */
    BC_LIST(asm_site) sites;
    BC_LIST(asm_mark) marks;

    BC_LIST(asm_message) messages;
    uint32_t error_count;
    uint32_t comparisons; /* spent on "did you mean" */
} asm_context;

static inline bool asm_has_enough_errors(const asm_context *as) {
    return as->error_count > ASM_MAX_ERRORS;
}

/* Whether the symbol's index is that of one of the module's functions. */
static inline bool asm_is_in_module(const asm_symbol *symbol) {
    return symbol->kind == ASM_SYMBOL_FUNCTION && !symbol->is_unused && !symbol->pattern;
}

static inline bool asm_has_text_to_read(const asm_symbol *symbol) {
    return asm_is_in_module(symbol) && !symbol->is_imported;
}

/* ---- sources.c ---- */

/* Each makes the new source the lexer's. An include that was read before changes nothing. */
void asm_open_main(asm_context *as, const char *path, const char *text, size_t size);
void asm_open_include(asm_context *as, const char *written, asm_span span);

/* These return the file. A shader's own includes leave the lexer alone, and may be reached again. */
uint32_t asm_open_shader_include(asm_context *as, const char *written, asm_span span);
uint32_t asm_add_unread_source(asm_context *as, const char *path, uint32_t parent);

/* ---- origins.c ---- */

void asm_read_origins(asm_context *as);

/* The place that the line table gives for a place in the source. */
bc_loc asm_origin_of(const asm_context *as, bc_loc loc);

/* ---- declarations.c ---- */

void asm_find_declarations(asm_context *as);
asm_symbol *asm_find_symbol(const asm_context *as, const char *name, size_t length);

/* What a word means where it stands. The library and the program do not see each other's constants. */
asm_symbol *asm_symbol_named(const asm_context *as, asm_token word);

/* ---- headers.c ---- */

/* The arguments of one call, and the type that a float literal takes among them. */
typedef struct asm_argument_types {
    asm_type *at;
    unsigned count;
    kvm_scalar real;
} asm_argument_types;

void asm_read_headers(asm_context *as);

/* Gives a library func that was left out a pattern, so that a call can write it out after all. */
void asm_read_pattern(asm_context *as, asm_symbol *symbol);

/* Adds a function with a pattern's header, for these arguments. Returns false after an error. */
bool asm_add_instance(asm_context *as, const asm_symbol *symbol, const char *name,
                      const asm_argument_types *types);

/* Appends a result, or one for each row of a matrix. */
void asm_add_result(asm_context *as, bc_function *function, const char *name, asm_type type, asm_span span);

/* ---- constants.c ---- */

void asm_read_constants(asm_context *as);

/* Whether a literal or a scalar constant is next, or a sign. */
bool asm_at_literal(const asm_context *as);

/* Reads one of those, with its sign and stated type. */
asm_number asm_read_literal(asm_context *as, asm_span *span);

/* Reads that, or arithmetic as on a `const` line, whose result has no type. */
asm_number asm_read_constant(asm_context *as, asm_span *span);

/* These fail unless the number fits `type`. */
uint64_t asm_fit(asm_context *as, const asm_number *number, kvm_scalar type, asm_span span);
uint64_t asm_read_bits(asm_context *as, kvm_scalar type);
void asm_check_number(asm_context *as, asm_number_fault fault, kvm_scalar type, asm_span span);

/* ---- bodies.c ---- */

void asm_read_bodies(asm_context *as);

#endif
