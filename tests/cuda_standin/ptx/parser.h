/* The PTX parser's parts: tokens, names in scope, instruction forms and operands. A fault ends the parse by a
 * long jump, so whatever is allocated belongs at once to the parser or to its program. */
#ifndef CUDA_STANDIN_PTX_PARSER_H
#define CUDA_STANDIN_PTX_PARSER_H

#include "tests/cuda_standin/ptx/program.h"

#include <setjmp.h>

typedef enum token_kind { TOKEN_END, TOKEN_WORD, TOKEN_NUMBER, TOKEN_STRING, TOKEN_MARK } token_kind;

enum { LONGEST_TOKEN = 4096, DEEPEST_SCOPE = 64 };

typedef enum symbol_kind { SYMBOL_REGISTER, SYMBOL_VARIABLE, SYMBOL_LABEL, SYMBOL_LITERAL } symbol_kind;

typedef struct symbol {
    char *name; /* first, so that a pointer to a name is a search key; "%r<" for the registers %r<N> */
    symbol_kind kind;
    type type;
    uint32_t count;
    uint32_t *slots; /* one for each register; 0 until it is used */
    uint32_t index;  /* of a variable, a label or a literal's slot */
} symbol;

typedef struct parser {
    const ptx_host *host;
    program *program;
    kernel *kernel; /* NULL between kernels */
    uint64_t module_space_size[SPACE_COUNT];

    const char *next;
    uint32_t line, next_line;
    token_kind kind;
    char token[LONGEST_TOKEN];

    void
        *scopes[DEEPEST_SCOPE]; /* search trees of symbols: the module's, the kernel's, then nested blocks' */
    unsigned depth;
    uint32_t *label_places;
    size_t label_count;
    size_t last_label_place;
    uint32_t source_file, source_line;

    jmp_buf failure;
    result status;
    char *message;
} parser;

/* tokens.c */
_Noreturn void parse_fail(parser *p, const char *format, ...) PRINTF_LIKE(2, 3);
void advance(parser *p);
bool at(const parser *p, const char *text);
bool accept(parser *p, const char *text);
void expect(parser *p, const char *text);
uint32_t parse_count(parser *p);
/* A literal's bits as a value of this type. */
uint64_t parse_literal(parser *p, type t);
/* TYPE_NONE unless the word, which has no dot, names a type. */
type type_named(const char *word);

/* symbols.c */
#define LABEL_UNPLACED UINT32_MAX
void scope_open(parser *p);
void scope_close(parser *p);
symbol *symbol_declare(parser *p, const char *name, symbol_kind kind);
const symbol *symbol_find(const parser *p, const char *name);
/* False if no such register is in scope. */
bool register_find(parser *p, const char *name, uint32_t *slot, type *t);
uint32_t literal_slot(parser *p, uint64_t value);
uint32_t label_number(parser *p, const char *name);

/* forms.c */
typedef struct decoded {
    char *mnemonic; /* first, as in a symbol */
    const char *operands;
    instruction prototype;
} decoded;

/* What the current token means as an instruction, if the module's target and version have it. */
const decoded *decode_mnemonic(parser *p);
void free_mnemonics(void *tree);

/* operands.c */
void parse_instruction(parser *p);

#endif
