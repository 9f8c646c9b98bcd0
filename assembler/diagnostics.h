/* Collecting errors, and handing them over in source order. A hint may be NULL. */
#ifndef ASSEMBLER_DIAGNOSTICS_H
#define ASSEMBLER_DIAGNOSTICS_H

#include "assembler/context.h"

void asm_report(asm_context *as, asm_span span, const char *hint, const char *format, ...) BC_PRINTF(4, 5);

/* Adds a note to the last error. */
void asm_note(asm_context *as, asm_span span, const char *format, ...) BC_PRINTF(3, 4);

/* Runs `read`, and returns false if it failed or gave up. */
bool asm_attempt(asm_context *as, void (*read)(void *context), void *context);
_Noreturn void asm_fail(asm_context *as, asm_span span, const char *hint, const char *format, ...)
    BC_PRINTF(4, 5);

/* Abandons a statement whose error has been reported. */
_Noreturn void asm_give_up(asm_context *as);

/* Any text, made safe to print. */
const char *asm_printable(bc_arena *arena, const char *text);

/* The span's text, shortened and safe to print. */
const char *asm_text_of(asm_context *as, asm_span span);

bc_loc asm_loc_of(asm_context *as, asm_span span);

/* Runs the verifier, and turns its faults into errors. */
void asm_verify(asm_context *as);

/* Hands every message to the caller, and puts the first in its kvm_error. */
void asm_deliver(asm_context *as);

/* A search for the name that was meant. */
typedef struct asm_guess {
    asm_context *as;
    const char *text;
    size_t length;
    const char *best;
    unsigned distance; /* a better name is nearer than this */
} asm_guess;

asm_guess asm_start_guess(asm_context *as, const char *text, size_t length);
void asm_consider(asm_guess *guess, const char *name);
void asm_consider_symbols(asm_guess *guess, asm_symbol_kind kind);

/* "did you mean ...?", or `otherwise`. */
const char *asm_guess_hint(const asm_guess *guess, const char *otherwise);

#endif
