/* How the passes are to run. The VM reads these from the environment once, and every target follows them. */
#ifndef BYTECODE_SETTINGS_H
#define BYTECODE_SETTINGS_H

#include "bytecode/code.h"

/* Sees the code at each row of a target's table, whether or not that pass has run. */
typedef void bc_observer(void *user, const char *pass, bool has_run, bc_code *code);

typedef struct bc_settings {
    /* Optional passes to leave out: names with commas between, or "all". Zeros fill the rest. */
    char skipped[256];
    /* Runs the checker after each pass. A build with assertions always does. */
    bool checks;
    bc_observer *observer; /* or NULL */
    void *user;
} bc_settings;

/* A row of a target's table. A NULL name ends a list of them. */
typedef struct bc_pass {
    const char *name;
    bool is_optional;
} bc_pass;

/* Sets `skipped`, if every name in the list is that of an optional pass in one of the tables, which end with
 * NULL. */
kvm_status bc_skip_passes(bc_settings *settings, const char *list, const bc_pass *const *tables,
                          kvm_error *error);

bool bc_is_skipped(const bc_settings *settings, const char *pass);

/* Reads a whole number from an environment variable. One that is unset or empty gives 0. */
kvm_status bc_read_setting(const char *name, uint32_t least, uint32_t most, uint32_t *value,
                           kvm_error *error);

#endif
