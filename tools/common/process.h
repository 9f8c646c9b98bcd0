/* How the programs meet signals: a lost output is an error, and an interruption leaves no litter. */
#ifndef TOOLS_COMMON_PROCESS_H
#define TOOLS_COMMON_PROCESS_H

#include <stdbool.h>

/* The first call of main. From here SIGINT, SIGTERM and SIGHUP go to process_abandon. */
void process_start(void);

/* Sends each such signal's number as a byte to `descriptor` instead; -1 undoes that. */
void process_divert_signals(int descriptor);

/* For the last moments, when stopping would leave only some of the outputs in place. */
void process_ignore_signals(void);

/* Has process_abandon remove this file, if it is still there. False if memory ran out. */
bool process_track_temporary(const char *path);

/* If `status` is that of Ctrl-C, ends the process by that signal: only then does a shell end its loop. */
void process_pass_on_interrupt(int status);

/* Safe in a signal handler. */
_Noreturn void process_abandon(int status);

#endif
